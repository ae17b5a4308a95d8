"""Describes the AWS account as plain data. `aws` produces this snapshot, and `hosts` builds what it says."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

# Whether targets pass their health checks, by target group ARN, address and port. `hosts` reports this to
# `aws`. A target is left out until its first checks are over.
TargetHealth = dict[tuple[str, str, int], bool]


@dataclass(frozen=True)
class Rule:
    """One security group rule. Without ports it covers the whole protocol."""

    protocol: str  # tcp, udp, icmp, a protocol number, or -1 for all
    ports: tuple[int, int] | None
    cidrs: tuple[str, ...]
    groups: tuple[str, ...]


@dataclass(frozen=True)
class SecurityGroup:
    id: str
    ingress: tuple[Rule, ...]
    egress: tuple[Rule, ...]


@dataclass(frozen=True)
class Subnet:
    id: str
    vpc_id: str
    cidr: str
    zone: str
    # Where the default route leads. "nat" only if that gateway itself has a way to the internet.
    default_route: Literal["internet", "nat"] | None
    nat_address: str | None  # the public address of that gateway. A made-up subnet has both ways out
    has_s3_endpoint: bool


@dataclass(frozen=True)
class Vpc:
    id: str
    region: str
    cidr: str
    resolves_private_zones: bool


@dataclass(frozen=True)
class Interface:
    id: str
    subnet_id: str
    mac: str
    address: str
    prefixes: tuple[str, ...]
    public_address: str | None
    security_groups: tuple[str, ...]
    checks_source: bool


@dataclass(frozen=True)
class Volume:
    id: str
    size_gib: int
    snapshot_id: str | None
    instance_id: str | None
    device: str | None


@dataclass(frozen=True)
class Instance:
    """A running instance."""

    id: str
    name: str  # its Name tag
    region: str
    machine_type: str
    image_id: str
    private_dns_name: str
    interface: Interface
    user_data: bytes
    role_name: str | None
    requires_metadata_token: bool
    metadata_hop_limit: int
    reboots: int
    architecture: str = "x86_64"
    public_key: str | None = None  # of its key pair
    is_spot: bool = False
    interrupted_at: datetime | None = None  # when it ends, once it has had its notice
    target_lifecycle_state: str | None = None  # InService or Terminated, if it is in a group


@dataclass(frozen=True)
class HealthCheck:
    protocol: str  # TCP, HTTP or HTTPS
    port: int | None  # None: the target's own
    path: str | None
    interval_seconds: int
    timeout_seconds: int
    healthy_threshold: int
    unhealthy_threshold: int


@dataclass(frozen=True)
class Listener:
    port: int
    certificate_pem: str | None  # chain and key, if the listener ends TLS
    targets: tuple[tuple[str, int], ...]  # addresses and ports
    targets_use_tls: bool
    health_check: HealthCheck
    target_group: str  # its ARN
    preserves_client_address: bool


@dataclass(frozen=True)
class LoadBalancer:
    arn: str
    dns_name: str
    interfaces: tuple[Interface, ...]  # one per subnet, with public addresses if it faces the internet
    cross_zone: bool
    listeners: tuple[Listener, ...]


@dataclass(frozen=True)
class Record:
    """A DNS name and its addresses, with aliases and CNAMEs already followed."""

    name: str
    addresses: tuple[str, ...]
    private_to: tuple[str, ...] | None  # the VPCs that see it, or None if it is public


@dataclass(frozen=True)
class World:
    """The account's networks, machines, volumes and DNS at one moment.

    VPCs with no interface are left out.
    """

    vpcs: tuple[Vpc, ...] = ()
    subnets: tuple[Subnet, ...] = ()
    security_groups: tuple[SecurityGroup, ...] = ()
    instances: tuple[Instance, ...] = ()
    volumes: tuple[Volume, ...] = ()  # root volumes are left out
    load_balancers: tuple[LoadBalancer, ...] = ()
    records: tuple[Record, ...] = ()
