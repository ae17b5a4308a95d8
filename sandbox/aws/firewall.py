"""Corrections to security groups."""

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
    """A rule that refers to a group has a description too."""
    return rule.ip_range.get("Description") or rule.source_group.get("Description")


def _check_text(text: str) -> None:
    """Names and descriptions are limited to these characters, among which is no apostrophe."""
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
        self._open_portless()
        return super().authorize_security_group_ingress()

    def authorize_security_group_egress(self) -> Any:
        self._check_peers()
        self._open_portless()
        return super().authorize_security_group_egress()

    def modify_security_group_rules(self) -> Any:
        """A rule is replaced whole. moto can't change the group it refers to, and wants ports always."""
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
        """A group stays while an interface has it or another group's rule refers to it."""
        ec2, group_id = self.ec2_backend, self._get_param("GroupId")
        needed = {group.id for interface in ec2.enis.values() for group in interface.group_set}
        for other in ec2.describe_security_groups():
            if other.id != group_id:
                rules = other.ingress_rules + other.egress_rules
                needed |= {rule.source_group["GroupId"] for rule in rules if rule.source_group}
        if group_id in needed:
            raise DependencyViolationError(f"resource {group_id} has a dependent object")
        return super().delete_security_group()

    def _open_portless(self) -> None:
        """A protocol such as IP-in-IP is given no ports, and EC2 reports them as -1."""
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
