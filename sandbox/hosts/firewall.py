"""Turns a VPC's security groups, route tables and gateways into nftables JSON for its router."""

from collections.abc import Collection, Iterable, Iterator
from ipaddress import IPv4Network, collapse_addresses
from typing import Any

from ..world import Interface, Rule, Vpc
from . import addresses
from .addresses import link_name, owned_by
from .view import VpcView

Json = dict[str, Any]
Statements = list[Json]

UPLINK = "uplink"

_TABLE = {"family": "ip", "table": "sandbox"}
_ACCEPT: Json = {"accept": None}
_DROP: Json = {"drop": None}
_RETURN: Json = {"return": None}
_FROM_LINK = {"meta": {"key": "iifname"}}
_TO_LINK = {"meta": {"key": "oifname"}}
_SOURCE = {"payload": {"protocol": "ip", "field": "saddr"}}
_DESTINATION = {"payload": {"protocol": "ip", "field": "daddr"}}
_PROTOCOL_NUMBERS = {"icmp": 1, "tcp": 6, "udp": 17, "icmpv6": 58}
_HOOKS = {
    "input": ("filter", 0),
    "output": ("filter", 0),
    "forward": ("filter", 0),
    "prerouting": ("nat", -100),
    "postrouting": ("nat", 100),
}


def router_ruleset(view: VpcView, cut_zones: Collection[str], vpn: bool) -> list[Json]:
    cut = [link_name(each.id) for each in view.interfaces if view.subnets[each.subnet_id].zone in cut_zones]
    from_cut = [[_is(_FROM_LINK, link), _DROP] for link in cut]
    to_cut = [[_is(_TO_LINK, link), _DROP] for link in cut]
    chains: dict[str, list[Statements]] = {}
    for interface in view.interfaces:
        chains[f"from-{link_name(interface.id)}"] = [
            *_group_rules(view, interface, inbound=False),
            [_DROP],
        ]
        chains[f"to-{link_name(interface.id)}"] = [*_group_rules(view, interface, inbound=True), [_DROP]]
    chains["leaving"] = [*([*match, _ACCEPT] for match, _ in _ways_out(view)), [_DROP]]
    # The resolver and the metadata service are exempt from groups, but must know who is asking.
    chains["input"] = [*from_cut, [_is(_FROM_LINK, UPLINK), _DROP], *map(_source_check, view.interfaces)]
    chains["output"] = to_cut
    chains["forward"] = [*from_cut, *to_cut, *_forwarding(view, vpn)]
    chains["prerouting"] = list(_ways_in(view))
    chains["postrouting"] = [[_is(_TO_LINK, UPLINK), *match, nat] for match, nat in _ways_out(view)]
    return _ruleset(chains)


def internet_ruleset(vpns: Iterable[Vpc], serves_only_the_operator: bool) -> list[Json]:
    """Build the internet's rules. The operator enters each of `vpns` from an address in that VPC's range."""
    rules = [
        [
            _is(_SOURCE, addresses.OPERATOR),
            _is(_TO_LINK, link_name(vpc.id)),
            _within(_DESTINATION, [vpc.cidr]),
            {"snat": {"addr": addresses.vpn_client(vpc)}},
        ]
        for vpc in vpns
    ]
    served = _within(_DESTINATION, [addresses.AWS_APIS, addresses.S3, addresses.MIRROR])
    closed = [[served, _is(_SOURCE, addresses.OPERATOR, "!="), _DROP]] if serves_only_the_operator else []
    return _ruleset({name: chain for name, chain in (("postrouting", rules), ("input", closed)) if chain})


def _forwarding(view: VpcView, vpn: bool) -> Iterator[Statements]:
    yield from (_source_check(each) for each in view.interfaces if each.checks_source)
    yield [_has("state", ["established", "related"]), _ACCEPT]
    yield [_has("state", ["invalid"]), _DROP]
    for link in (link_name(each.id) for each in view.interfaces):
        yield [_is(_FROM_LINK, link), {"jump": {"target": f"from-{link}"}}]
        yield [_is(_TO_LINK, link), {"jump": {"target": f"to-{link}"}}]
    yield [_is(_TO_LINK, UPLINK), {"goto": {"target": "leaving"}}]
    yield [_has("status", ["dnat"]), _ACCEPT]
    if vpn:
        yield [_is(_SOURCE, addresses.vpn_client(view.vpc)), _ACCEPT]
    yield [_is(_FROM_LINK, UPLINK), _DROP]


def _source_check(interface: Interface) -> Statements:
    return [_is(_FROM_LINK, link_name(interface.id)), _within(_SOURCE, owned_by(interface), "!="), _DROP]


def _group_rules(view: VpcView, interface: Interface, inbound: bool) -> Iterator[Statements]:
    if not interface.security_groups:  # only a load balancer can have none, and is then unfiltered
        yield [_RETURN]
    # A machine that is shutting down may name groups that are gone.
    for group in (view.groups[name] for name in interface.security_groups if name in view.groups):
        for rule in group.ingress if inbound else group.egress:
            if peers := _peers(view, rule):
                yield [_within(_SOURCE if inbound else _DESTINATION, peers), *_traffic(rule), _RETURN]


def _peers(view: VpcView, rule: Rule) -> list[str]:
    members = (each for each in view.interfaces if set(each.security_groups) & set(rule.groups))
    ipv4_ranges = [cidr for cidr in rule.cidrs if ":" not in cidr]
    return ipv4_ranges + [cidr for member in members for cidr in owned_by(member)]


def _traffic(rule: Rule) -> Iterator[Json]:
    protocol = _PROTOCOL_NUMBERS.get(rule.protocol) or int(rule.protocol)
    if protocol == -1:
        return
    yield _is({"meta": {"key": "l4proto"}}, protocol)
    if rule.ports is None:
        return
    if protocol == _PROTOCOL_NUMBERS["icmp"]:
        # Here the two ports are a type and a code, and -1 means any.
        for field, value in zip(("type", "code"), rule.ports, strict=True):
            if value != -1:
                yield _is({"payload": {"protocol": "icmp", "field": field}}, value)
    elif protocol in (_PROTOCOL_NUMBERS["tcp"], _PROTOCOL_NUMBERS["udp"]):
        low, high = rule.ports
        ports = low if low == high else {"range": [low, high]}
        yield _is({"payload": {"protocol": "th", "field": "dport"}}, ports)


def _ways_out(view: VpcView) -> Iterator[tuple[Statements, Json]]:
    """List what may leave the VPC, each with its public source address. The first match counts."""
    for subnet in view.subnets.values():
        in_subnet = _within(_SOURCE, [subnet.cidr])
        if subnet.has_s3_endpoint:
            yield [in_subnet, _is(_DESTINATION, addresses.S3)], {"masquerade": None}
        if subnet.default_route == "nat" and subnet.nat_address:
            yield [in_subnet], {"snat": {"addr": subnet.nat_address}}
    for interface in _on_the_internet(view):
        yield [_is(_SOURCE, interface.address)], {"snat": {"addr": interface.public_address}}
    for subnet in view.subnets.values():
        if subnet.default_route == "internet" and subnet.nat_address:
            yield [_within(_SOURCE, [subnet.cidr])], {"snat": {"addr": subnet.nat_address}}


def _ways_in(view: VpcView) -> Iterator[Statements]:
    for interface in _on_the_internet(view):
        yield [
            _is(_FROM_LINK, UPLINK),
            _is(_DESTINATION, interface.public_address),
            {"dnat": {"addr": interface.address}},
        ]


def _on_the_internet(view: VpcView) -> list[Interface]:
    return [
        each
        for each in view.interfaces
        if each.public_address and view.subnets[each.subnet_id].default_route == "internet"
    ]


def _ruleset(chains: dict[str, list[Statements]]) -> list[Json]:
    entries: list[Json] = [{"table": {"family": _TABLE["family"], "name": _TABLE["table"]}}]
    for name in chains:
        chain: Json = {**_TABLE, "name": name}
        if name in _HOOKS:
            kind, priority = _HOOKS[name]
            chain |= {"type": kind, "hook": name, "prio": priority, "policy": "accept"}
        entries.append({"chain": chain})
    for name, rules in chains.items():
        entries += [{"rule": {**_TABLE, "chain": name, "expr": rule}} for rule in rules]
    return entries


def _is(left: Json, right: object, operator: str = "==") -> Json:
    return {"match": {"op": operator, "left": left, "right": right}}


def _has(key: str, flags: list[str]) -> Json:
    return _is({"ct": {"key": key}}, flags, "in")


def _within(left: Json, cidrs: Iterable[str], operator: str = "==") -> Json:
    # nftables refuses a set whose ranges overlap.
    networks = collapse_addresses(IPv4Network(cidr, strict=False) for cidr in cidrs)
    prefixes = [{"prefix": {"addr": str(each.network_address), "len": each.prefixlen}} for each in networks]
    return _is(left, {"set": prefixes}, operator)
