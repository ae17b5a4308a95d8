"""Corrects moto's security groups."""

import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ec2.exceptions import (
    DependencyViolationError,
    InvalidSecurityGroupNotFoundError,
    InvalidSecurityGroupRuleIdNotFoundError,
)
from moto.ec2.models.security_groups import SecurityGroupRule
from moto.ec2.responses import EC2Response

from . import interfaces
from .backends import replace

_TEXT = re.compile(r"[a-zA-Z0-9. _\-:/()#,@\[\]+=&;{}!$*]{0,255}")


@replace(SecurityGroupRule, "description")
def _description(rule: Any) -> Any:
    """Return a rule's description, also for a rule that refers to another group."""
    return rule.ip_range.get("Description") or rule.source_group.get("Description")


def _check_text(text: str) -> None:
    """Refuse a name or description with a character that EC2 forbids, such as an apostrophe."""
    if not _TEXT.fullmatch(text):
        raise ServiceException(
            "InvalidParameterValue",
            f"Invalid name or description {text!r}. Valid ones are strings less than 256 characters "
            "from the following set:  a-zA-Z0-9. _-:/()#,@[]+=&;{}!$*",
        )


class Firewall(EC2Response):
    def create_security_group(self) -> Any:
        name = self._get_param("GroupName", "")
        _check_text(name)
        _check_text(self._get_param("Description", ""))
        if name.startswith("sg-"):
            raise ServiceException("InvalidParameterValue", "Group names may not be in the format sg-*.")
        if vpc_id := self._get_param("VpcId"):
            self.ec2_backend.get_vpc(vpc_id)
        return super().create_security_group()

    def authorize_security_group_ingress(self) -> Any:
        self._check_peers()
        self._fill_in_missing_ports()
        return super().authorize_security_group_ingress()

    def authorize_security_group_egress(self) -> Any:
        self._check_peers()
        self._fill_in_missing_ports()
        return super().authorize_security_group_egress()

    def modify_security_group_rules(self) -> Any:
        """Replace each rule whole. moto can't change a rule's source group, and always wants ports."""
        group = self.ec2_backend.get_security_group_from_id(self._get_param("GroupId"))
        if group is None:
            raise InvalidSecurityGroupNotFoundError(self._get_param("GroupId"))
        for change in self._get_param("SecurityGroupRules", []):
            rule, new = group.get_rule(change["SecurityGroupRuleId"]), change["SecurityGroupRule"]
            if rule is None:
                raise InvalidSecurityGroupRuleIdNotFoundError(change["SecurityGroupRuleId"])
            _check_text(new.get("Description", ""))
            fields = {"CidrIpv4": "CidrIp", "CidrIpv6": "CidrIpv6", "ReferencedGroupId": "GroupId"}
            peer = {to: new[name] for name, to in fields.items() if name in new}
            peer |= {"Description": new["Description"]} if new.get("Description") else {}
            if "GroupId" in peer:
                rule.ip_range, rule.source_group = {}, self.ec2_backend._add_source_group([peer], None)[0]
            else:
                rule.ip_range, rule.source_group = peer, {}
            rule.ip_protocol = new["IpProtocol"]
            ports = (None, None) if rule.ip_protocol == "-1" else (new.get("FromPort"), new.get("ToPort"))
            rule.from_port, rule.to_port = ports
        return ActionResult({"Return": True})

    def delete_security_group(self) -> Any:
        """Refuse to delete a group that an interface or another group's rule still uses."""
        ec2, group_id = self.ec2_backend, self._get_param("GroupId")
        needed = {group.id for interface in ec2.enis.values() for group in interface.group_set}
        for other in ec2.describe_security_groups():
            if other.id != group_id:
                rules = other.ingress_rules + other.egress_rules
                needed |= {rule.source_group["GroupId"] for rule in rules if rule.source_group}
        if group_id in needed:
            raise DependencyViolationError(f"resource {group_id} has a dependent object")
        return super().delete_security_group()

    def _fill_in_missing_ports(self) -> None:
        """Set the ports to -1, as EC2 does, for a protocol that has none, such as IP-in-IP."""
        for permission in self._get_param("IpPermissions", []):
            if permission.get("IpProtocol") not in ("-1", "tcp", "udp", "icmp", "1", "6", "17"):
                permission.update(FromPort=-1, ToPort=-1)

    def _check_peers(self) -> None:
        group = self.ec2_backend.get_security_group_from_id(self._get_param("GroupId"))
        for permission in self._get_param("IpPermissions", []):
            for kind in ("IpRanges", "Ipv6Ranges", "UserIdGroupPairs", "PrefixListIds"):
                for peer in permission.get(kind, []):
                    _check_text(peer.get("Description", ""))
                    if group and group.vpc_id and "GroupId" in peer:
                        interfaces.expect_group(self.ec2_backend, group.vpc_id, peer["GroupId"])
