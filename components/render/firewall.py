"""Lists the cluster's security groups and all of their ingress rules."""

from dataclasses import dataclass

from ..protocol import layout
from ..spec.checks.flag_relations import node_ports
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import API_ROLES, NODE_ROLES, Role, etcd_clusters, etcd_role, groups

# Besides one per role, there are two security groups.
NODES = "nodes"  # every machine that runs a kubelet
BALANCER = "load-balancer"

SSH_PORT = 22
HTTPS_PORT = 443
PASSTHROUGH_PORT = 8443  # for client certificates, when the load balancer ends TLS on 443
CLOSED_TO_PODS = ((2379, 2384), (layout.API_PORT, layout.API_PORT))


@dataclass(frozen=True)
class Rule:
    """An ingress rule. Each is its own resource, so Pulumi deletes a dropped rule only after the rolls."""

    target: str
    source: str  # a security group, or an address range
    protocol: str
    ports: tuple[int, int] | None
    purpose: str

    @property
    def is_from_range(self) -> bool:
        return "/" in self.source

    @property
    def name(self) -> str:
        ports = "" if self.ports is None else "-" + "-".join(map(str, dict.fromkeys(self.ports)))
        return f"{self.target}-from-{self.source}-{'all' if self.protocol == '-1' else self.protocol}{ports}"


def roles(spec: ClusterSpec) -> list[Role]:
    """Return the roles that at least one of the cluster's groups has."""
    used = {group.role for group in groups(spec)}
    return [role for role in Role if role in used]


def security_groups(spec: ClusterSpec) -> list[str]:
    return [NODES, *map(str, roles(spec)), *([BALANCER] if spec.api.load_balancer != "none" else [])]


def groups_of(role: Role) -> list[str]:
    """Return the names of the security groups that a machine of this role is in."""
    return [str(role), NODES] if role in NODE_ROLES else [str(role)]


def ends_tls(spec: ClusterSpec) -> bool:
    """True if the load balancer terminates TLS with an ACM certificate."""
    return bool(spec.api.certificate_arn or spec.api.request_certificate)


def passthrough_port(spec: ClusterSpec) -> int:
    """Return the port on which TLS reaches an API server unterminated, as client certificates need."""
    if spec.api.load_balancer == "none":
        return layout.API_PORT
    return PASSTHROUGH_PORT if ends_tls(spec) else HTTPS_PORT


def rules(spec: ClusterSpec) -> list[Rule]:
    table = [
        *_pod_rules(spec),
        *_api_rules(spec),
        *_etcd_rules(spec),
        *_ssh_rules(spec),
        *_node_port_rules(spec),
    ]
    return list({rule.name: rule for rule in table}.values())


def _tcp(target: str, source: str, port: int, purpose: str) -> Rule:
    return Rule(str(target), str(source), "tcp", (port, port), purpose)


def _pod_rules(spec: ClusterSpec) -> list[Rule]:
    """Allow traffic between pods, which share their node's security groups, except to etcd and the API."""
    edges = [0, *(port for ports in CLOSED_TO_PODS for port in ports), 65536]
    table = [
        Rule(NODES, NODES, "tcp", (after + 1, before - 1), "pods and kubelets")
        for after, before in zip(edges[::2], edges[1::2], strict=True)
    ]
    table += [Rule(NODES, NODES, "udp", (1, 65535), "pods"), Rule(NODES, NODES, "icmp", None, "pods")]
    if spec.network.plugin != "vpc":
        table.append(Rule(NODES, NODES, "4", None, "IP-in-IP between nodes"))
    if Role.WORKER in roles(spec):
        table.append(Rule(str(Role.WORKER), NODES, "-1", None, "pods"))
    return table


def _api_rules(spec: ClusterSpec) -> list[Rule]:
    servers = [role for role in API_ROLES if role in roles(spec)]
    clients = [str(cidr) for cidr in spec.api.allowed_cidrs]
    table = [_tcp(role, NODES, layout.API_PORT, "the API, for nodes") for role in servers]
    if spec.api.load_balancer == "none":
        return table + [_tcp(role, cidr, layout.API_PORT, "the API") for role in servers for cidr in clients]
    table += [_tcp(role, BALANCER, layout.API_PORT, "the API") for role in servers]
    ports = sorted({HTTPS_PORT, passthrough_port(spec)})
    return table + [_tcp(BALANCER, cidr, port, "the API") for cidr in clients for port in ports]


def _ssh_rules(spec: ClusterSpec) -> list[Rule]:
    return [_tcp(role, str(cidr), SSH_PORT, "SSH") for role in roles(spec) for cidr in spec.access.ssh_cidrs]


def _node_port_rules(spec: ClusterSpec) -> list[Rule]:
    ports, cidrs = node_ports(spec.kube_api_server.extra_args), spec.access.node_port_cidrs
    return [Rule(NODES, str(cidr), kind, ports, "node ports") for cidr in cidrs for kind in ("tcp", "udp")]


def _etcd_rules(spec: ClusterSpec) -> list[Rule]:
    table = []
    for cluster in etcd_clusters(spec):
        host, client, peer = etcd_role(spec, cluster), layout.ETCD_CLIENT_PORTS, layout.ETCD_PEER_PORTS
        # Masters count as peers of dedicated hosts. When members move either way, the rules of
        # the dedicated placement exist throughout, and let old and new members talk.
        peers = dict.fromkeys([host, Role.MASTER])
        for target in peers:
            for source in peers:
                if host in (target, source):
                    table.append(_tcp(target, source, client[cluster], f"etcd {cluster}"))
                    table.append(_tcp(target, source, peer[cluster], f"etcd {cluster} peers"))
        if spec.etcd.metrics.enabled:
            table.append(_tcp(host, NODES, layout.ETCD_METRICS_PORTS[cluster], f"etcd {cluster} metrics"))
        if Role.API_SERVER in roles(spec):
            table.append(_tcp(host, Role.API_SERVER, client[cluster], f"etcd {cluster}"))
    return table
