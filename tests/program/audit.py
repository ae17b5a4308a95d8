"""What must hold of any cluster, judged from its resources alone."""

import json
import re
from collections import Counter
from ipaddress import ip_network
from itertools import permutations
from urllib.parse import urlsplit

from pulumi_keelson.agent.etcd import etcdctl
from pulumi_keelson.protocol import layout

KUBELET_PORT, DNS_PORT = 10250, 53
_BALANCER_NAME = r"(?!internal-|-)[A-Za-z0-9-]{1,32}(?<!-)"
NAME_RULES = {
    ("Bucket", "bucket"): r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]",
    ("Bucket", "bucketPrefix"): r"[a-z0-9][a-z0-9-]{0,36}",
    ("Group", "name"): r"[!-9;-~]{1,255}",
    ("InstanceProfile", "name"): r"[\w+=,.@-]{1,128}",
    ("LaunchTemplate", "name"): r"[\w()./-]{3,128}",
    ("LoadBalancer", "name"): _BALANCER_NAME,
    ("Role", "name"): r"[\w+=,.@-]{1,64}",
    ("SecurityGroup", "name"): r"(?!sg-)[\w .:/()#,@\[\]+=&;{}!$*-]{1,255}",
    ("TargetGroup", "name"): _BALANCER_NAME,
}
# AWS refuses, or silently overwrites, a second resource that agrees with the first in these.
IDENTITIES = {
    "BucketObjectv2": ("bucket", "key"),
    "Listener": ("loadBalancerArn", "port"),
    "Record": ("zoneId", "name", "type"),
    "RolePolicy": ("role", "name"),
    "SecurityGroupIngressRule": (
        *("securityGroupId", "ipProtocol", "fromPort", "toPort"),
        *("cidrIpv4", "referencedSecurityGroupId"),
    ),
    "Subnet": ("cidrBlock",),
    "TargetGroupAttachment": ("targetGroupArn", "targetId"),
}


def duplicates(program):
    keys = [resource.urn for resource in program.resources]
    for kind, fields in IDENTITIES.items():
        keys += [(kind, *map(resource.inputs.get, fields)) for resource in program.all(kind)]
    for kind, field in NAME_RULES:
        keys += [(kind, found[field].lower()) for found in program.all(kind) if field in found.inputs]
    return [key for key, times in Counter(keys).items() if times > 1]


def illegal_names(program):
    texts = [
        (found[field], rule)
        for (kind, field), rule in NAME_RULES.items()
        for found in program.all(kind)
        if field in found.inputs
    ]
    for rule in program.all("SecurityGroupIngressRule"):
        texts.append((rule["description"], NAME_RULES["SecurityGroup", "name"]))
    for resource in program.resources:
        for holder in [resource.inputs, *resource.inputs.get("tagSpecifications", [])]:
            tags = holder.get("tags", {})
            for key, value in (
                tags.items() if isinstance(tags, dict) else [(t["key"], t["value"]) for t in tags]
            ):
                texts += [(key, r"(?!aws:)[\w .:/=+@-]{1,128}"), (value, r"[\w .:/=+@-]{0,256}")]
    return [text for text, rule in texts if not re.fullmatch(rule, text, re.ASCII)]


class Paths:
    """The security-group rules of one program, or of two while an update goes from one to the other."""

    def __init__(self, *programs):
        self.inbound = [rule.inputs for p in programs for rule in p.all("SecurityGroupIngressRule")]
        self.outbound = [rule.inputs for p in programs for rule in p.all("SecurityGroupEgressRule")]

    def allows(self, source, target, port, protocol="tcp"):
        """`source` is a list of security groups, or an address range outside the VPC."""

        def matching(rules, groups):
            return [
                rule
                for rule in rules
                if rule["securityGroupId"] in groups
                and rule["ipProtocol"] in ("-1", protocol)
                and rule.get("fromPort", 0) <= port <= rule.get("toPort", 65535)
            ]

        inbound = matching(self.inbound, target)
        if isinstance(source, str):
            ranges = [ip_network(rule["cidrIpv4"]) for rule in inbound if "cidrIpv4" in rule]
            return any(map(ip_network(source).subnet_of, ranges))
        leaves = bool(matching(self.outbound, source))
        return leaves and any(rule.get("referencedSecurityGroupId") in source for rule in inbound)


def member_ports(cluster):
    return [
        urlsplit(url).port for url in (etcdctl.client_url(cluster, "host"), etcdctl.peer_url(cluster, "host"))
    ]


def etcd_needs(program):
    for cluster in layout.ETCD_CLIENT_PORTS:
        members = program.etcd_members(cluster)
        hosts = [program.at(member["address"]) for member in members.values()]
        holders = {name for name, m in program.machines.items() if cluster in m.settings["etcd_members"]}
        assert holders == members.keys()
        for one, other in permutations(hosts, 2):
            yield from ((one.security_groups, other.security_groups, port) for port in member_ports(cluster))
    for server in (machines for machines in program.machines.values() if machines.kubeadm):
        for cluster, urls in server.etcd_urls.items():
            members = program.etcd_members(cluster)
            mapped = server.settings["etcd_remotes"].get(cluster, [])
            known = {layout.etcd_host_name(name): members[name]["address"] for name in mapped}
            for url in map(urlsplit, urls):
                assert url.port == member_ports(cluster)[0]
                if url.hostname == "127.0.0.1":
                    assert cluster in server.settings["etcd_members"]
                else:
                    yield server.security_groups, program.at(known[url.hostname]).security_groups, url.port


def node_needs(program):
    listed = json.loads(program.objects[layout.CLUSTER_CONFIG])["apiServers"]
    assert listed.keys() == {name for name, machines in program.machines.items() if machines.kubeadm}
    servers = [program.at(server["address"]).security_groups for server in listed.values()]
    nodes = [m.security_groups for m in program.machines.values() if layout.KUBELET_CONFIG_FILE in m.files]
    for node in nodes:
        for server in servers:
            yield node, server, layout.API_PORT
            yield server, node, KUBELET_PORT
        for other in nodes:
            yield from ((node, other, DNS_PORT, protocol) for protocol in ("tcp", "udp"))


def front_needs(program, clients):
    for listener in program.all("Listener"):
        balancer = program.by_id[listener["loadBalancerArn"]]["securityGroups"]
        group = listener["defaultActions"][0]["targetGroupArn"]
        targets = [
            found for found in program.all("TargetGroupAttachment") if found["targetGroupArn"] == group
        ]
        assert len(targets) == sum(bool(machines.kubeadm) for machines in program.machines.values())
        yield from ((balancer, program.at(t["targetId"]).security_groups, t["port"]) for t in targets)
    direct = program.one("ControlPlaneRoll")["apiUrls"]
    for url in map(urlsplit, [*direct, program.outputs["apiEndpoint"], program.kubeconfig_server["server"]]):
        port = url.port or 443
        if program.all("LoadBalancer"):
            assert port in [listener["port"] for listener in program.all("Listener")]
            ends = [program.one("LoadBalancer")["securityGroups"]]
        else:
            ends = [machines.security_groups for machines in program.machines.values() if machines.kubeadm]
        yield from ((client, end, port) for client in clients for end in ends)


def missing_paths(program, clients=("0.0.0.0/0",)):
    paths = Paths(program)
    needs = [*etcd_needs(program), *node_needs(program), *front_needs(program, clients)]
    return [need for need in needs if not paths.allows(*need)]
