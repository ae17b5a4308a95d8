"""Before the network is destroyed, deletes what the cluster's controllers made in it, and lists the rest."""

from typing import Any

from botocore.exceptions import ClientError

from ..protocol import layout
from ..protocol.bucket import error_code
from .batches import batches
from .connection import ClusterConnection
from .waiting import Pending, wait_until

TAGS_PER_CALL = 20
STILL_IN_USE = (
    "DependencyViolation",
    "InvalidNetworkInterface.InUse",
    "InvalidParameterValue",
    "ResourceInUse",
)
NAT_GATEWAY = ("nat_gateway", "natGateway")  # as EC2 returns it, and as its API reference spells it
# GuardDuty adds an endpoint and a security group to each VPC. The AWS provider deletes them with the VPC.
GUARD_DUTYS = {"Key": "GuardDutyManaged", "Value": "true"}

Described = dict[str, Any]


def clear_network(
    connection: ClusterConnection, vpc_id: str, seconds: float, *, shared: bool = False
) -> None:
    """Delete the controllers' resources in the VPC, and wait until nothing else blocks its deletion.

    A `shared` VPC is not deleted, so other people's resources in it matter only if they refer to the
    cluster's.
    """
    goal = f"the cluster's resources to leave {vpc_id}" if shared else f"{vpc_id} to be empty"
    sweep = _Sweep(connection, vpc_id, shared)
    wait_until(f"{goal}. Remove what is left, then destroy again", sweep.once, seconds, connection.say, 3)


class _Sweep:
    def __init__(self, connection: ClusterConnection, vpc_id: str, shared: bool) -> None:
        self.names, self.vpc_id, self.shared = connection.names, vpc_id, shared
        self.ec2, self.elb = connection.fleet.ec2, connection.aws.client("elbv2")
        self.classic = connection.aws.client("elb")

    def once(self) -> dict[str, Pending]:
        try:
            self._remove_balancers()
            listed = self._in_vpc("describe_security_groups", "SecurityGroups")
            groups = [group for group in listed if GUARD_DUTYS not in group.get("Tags", [])]
            return self._remove_interfaces(groups) | self._remove_groups(groups)
        except ClientError as error:
            if not error_code(error).endswith("NotFound"):
                raise
            return {self.vpc_id: Pending(f"a resource in it was deleted meanwhile ({error_code(error)})")}

    def _made_by_controller(self, tags: list[dict[str, str]]) -> bool:
        """True if the tags show that a controller in the cluster made the resource, and not Pulumi."""
        found = {tag["Key"]: tag.get("Value") for tag in tags}
        owned = found.get(self.names.kubernetes_tag) == "owned"
        return layout.CLUSTER_TAG not in found and (
            owned or found.get("elbv2.k8s.aws/cluster") == self.names.cluster
        )

    def _made_by_pulumi(self, tags: list[dict[str, str]]) -> bool:
        return {"Key": layout.CLUSTER_TAG, "Value": self.names.cluster} in tags

    def _is_ours(self, group: Described) -> bool:
        return self._made_by_pulumi(group.get("Tags", [])) or self._made_by_controller(group.get("Tags", []))

    def _remove_balancers(self) -> None:
        for listing, key, arn_key, remove in (
            ("describe_load_balancers", "LoadBalancers", "LoadBalancerArn", self.elb.delete_load_balancer),
            ("describe_target_groups", "TargetGroups", "TargetGroupArn", self.elb.delete_target_group),
        ):
            found = self.elb.get_paginator(listing).paginate().search(key)
            arns = [item[arn_key] for item in found if item.get("VpcId") == self.vpc_id]
            for batch in batches(arns, TAGS_PER_CALL):
                for item in self.elb.describe_tags(ResourceArns=batch)["TagDescriptions"]:
                    if self._made_by_controller(item.get("Tags", [])):
                        self._try(remove, **{arn_key: item["ResourceArn"]})
        pages = self.classic.get_paginator("describe_load_balancers").paginate()
        found = pages.search("LoadBalancerDescriptions")
        names = [item["LoadBalancerName"] for item in found if item.get("VPCId") == self.vpc_id]
        for batch in batches(names, TAGS_PER_CALL):
            for item in self.classic.describe_tags(LoadBalancerNames=batch)["TagDescriptions"]:
                if self._made_by_controller(item.get("Tags", [])):
                    self.classic.delete_load_balancer(LoadBalancerName=item["LoadBalancerName"])

    def _remove_interfaces(self, groups: list[Described]) -> dict[str, Pending]:
        ours, left = {group["GroupId"] for group in groups if self._is_ours(group)}, {}
        endpoints = self._in_vpc("describe_vpc_endpoints", "VpcEndpoints")
        guarding = {
            key
            for one in endpoints
            if GUARD_DUTYS in one.get("Tags", [])
            for key in one["NetworkInterfaceIds"]
        }
        for interface in self._in_vpc("describe_network_interfaces", "NetworkInterfaces"):
            name = interface["NetworkInterfaceId"]
            if interface.get("InterfaceType") in NAT_GATEWAY or name in guarding:
                continue  # deleted with the network
            if self._made_by_controller(interface.get("TagSet", [])):
                if self._try(self.ec2.delete_network_interface, NetworkInterfaceId=name):
                    continue
            elif self.shared and ours.isdisjoint(held["GroupId"] for held in interface.get("Groups", [])):
                continue
            holder = interface.get("Attachment", {}).get("InstanceId") or interface.get("Description")
            left[name] = Pending(f"a network interface of {holder or 'something else'}")
        return left

    def _remove_groups(self, groups: list[Described]) -> dict[str, Pending]:
        left = {}
        changeable = [group for group in groups if not self.shared or self._is_ours(group)]
        foreign = [group for group in groups if self.shared and not self._is_ours(group)]
        for group in groups:
            key, name = group["GroupId"], group["GroupName"]
            if not self._is_ours(group):
                if not self.shared and name != "default":
                    left[key] = Pending(f"the security group {name}, which the cluster didn't make")
            elif holder := next((other for other in foreign if _refers_to(other, key)), None):
                left[key] = Pending(
                    f"the security group {name} is named by a rule of {holder['GroupName']} "
                    f"({holder['GroupId']}), which the cluster didn't make"
                )
            elif self._made_by_controller(group["Tags"]) and not self._remove_group(key, changeable):
                left[key] = Pending(f"the security group {name} is still in use")
        return left

    def _remove_group(self, group_id: str, others: list[Described]) -> bool:
        """Delete a security group, after the rules in `others` that refer to it and would prevent that."""
        for group in others:
            naming = [
                {key: rule[key] for key in ("IpProtocol", "FromPort", "ToPort") if key in rule}
                | {"UserIdGroupPairs": [{"GroupId": group_id}]}
                for rule in _rules_naming(group["IpPermissions"], group_id)
            ]
            if naming:
                self.ec2.revoke_security_group_ingress(GroupId=group["GroupId"], IpPermissions=naming)
        return self._try(self.ec2.delete_security_group, GroupId=group_id)

    def _in_vpc(self, listing: str, key: str) -> list[Described]:
        pages = self.ec2.get_paginator(listing).paginate(
            Filters=[{"Name": "vpc-id", "Values": [self.vpc_id]}], PaginationConfig={"PageSize": 1000}
        )
        return list(pages.search(key))

    def _try(self, remove: Any, **arguments: str) -> bool:
        try:
            remove(**arguments)
        except ClientError as error:
            if error_code(error) not in STILL_IN_USE:
                raise
            return False
        return True


def _refers_to(group: Described, other_id: str) -> bool:
    return bool(_rules_naming(group["IpPermissions"] + group.get("IpPermissionsEgress", []), other_id))


def _rules_naming(rules: list[Described], group_id: str) -> list[Described]:
    return [r for r in rules if any(pair["GroupId"] == group_id for pair in r.get("UserIdGroupPairs", []))]
