"""The settings of the network, and of how people reach the API."""

from ipaddress import IPv4Network
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from ..findings import listed
from ..readers import registries, values
from . import aws_fields, fields
from .effects import Baseline, Scope, in_place, refused, refused_if, replaces, setting
from .fields import Settings

_MOVES_MACHINES = refused("every machine and etcd's addresses would be replaced")
_MOVES_EDGE = refused("the NAT gateways and the load balancer would be replaced while in use")
# The flag that serves api.certificate holds the name, and api.zone gives the name its default.
_RENAMES_CERTIFICATE = replaces(Scope.API_SERVERS, when="api.certificate is set and the API's name changes")
_UPDATES_RECORD = in_place("The API's DNS record is updated.", but=_RENAMES_CERTIFICATE)
_UPDATES_LISTENERS = in_place("The load balancer's listeners are updated.")
_UPDATES_PLUGIN = "The network plugin's pods are replaced, node by node."


def _zones_objection(before: int | list[str], after: int | list[str]) -> str | None:
    """Allow a count to become as many names, and back. The preview holds the names to the subnets' zones."""
    names, count = (before, after) if isinstance(after, int) else (after, before)
    if isinstance(count, int) and isinstance(names, list) and names == sorted(names) and len(names) == count:
        return None
    return (
        f"can't change from {before} to {after}: control-plane machines and etcd's volumes would move to "
        "other zones and start blank. Set it back, and add zones for workers in network.additionalZones"
    )


def _additional_zones_objection(before: list[str], after: list[str]) -> str | None:
    if after[: len(before)] == before:
        return None
    why = "each has its range by its place in the list, and may hold machines"
    return f"must still begin with {listed(before, 'and')}: {why}. To empty a zone, set the groups' zones"


def _additional_cidrs_objection(before: list[str], after: list[str]) -> str | None:
    gone = [cidr for cidr in before if cidr not in after]
    return f"can't lose {listed(gone, 'and')}, where workers may run. Set it back" if gone else None


def _plugin_version_objection(before: str, after: str) -> str | None:
    if "none" in (before, after):
        return None
    (major, old), (_, new) = (map(int, version.split(".")[:2]) for version in (before, after))
    is_cilium = major == 1
    return (
        "can't skip a minor version: Cilium moves one at a time" if is_cilium and abs(new - old) > 1 else None
    )


class ZoneSpec(Settings):
    id: aws_fields.SubnetId = setting("An existing subnet for the machines.", _MOVES_MACHINES, default=None)
    cidr: fields.OptionalCidr = setting("The range of the machines' subnet.", _MOVES_MACHINES, default=None)
    edge_id: aws_fields.SubnetId = setting(
        "Private topology: an existing public subnet for the load balancer.", _MOVES_EDGE, default=None
    )
    edge_cidr: fields.OptionalCidr = setting(
        "Private topology: the range of the public subnet.", _MOVES_EDGE, default=None
    )
    worker_ids: aws_fields.SubnetIds = setting(
        "Existing subnets in which new workers launch, instead of id.",
        in_place("New workers launch in these subnets. Running ones stay."),
        default=[],
    )


class NetworkSpec(Settings):
    vpc_id: aws_fields.VpcId = setting(
        "An existing VPC, which Keelson never changes. Set cidr to its range.", _MOVES_MACHINES, default=None
    )
    subnets: Annotated[dict[str, ZoneSpec], BeforeValidator(values.as_map)] = setting(
        "Existing subnets, or ranges for new ones, by zone. Their keys are the default for zones.",
        _MOVES_MACHINES,
        default={},
    )
    nat_gateways: Literal["perZone", "single"] = setting(
        "Private topology: a NAT gateway in each zone, or one for all.",
        in_place("NAT gateways and routes change, which breaks outgoing connections."),
        default="perZone",
    )
    cidr: fields.Cidr = setting(
        "The VPC's range.",
        refused("a new VPC would replace every machine and etcd's addresses"),
        default=IPv4Network("10.0.0.0/16"),
    )
    zones: fields.Zones = setting(
        "How many availability zones to use, or their names.",
        refused_if("", _zones_objection),
        default=3,
    )
    additional_zones: fields.Texts = setting(
        "More zones, by name, for workers alone.",
        in_place(
            "New workers launch in these zones too. Running ones stay.",
            but=refused_if("one is removed or moved", _additional_zones_objection, Baseline.COMPLETED),
        ),
        default=[],
    )
    additional_cidrs: fields.OptionalCidrs = setting(
        "More ranges of the VPC, from /16 to /24. New workers launch in these alone.",
        in_place(
            "The VPC grows, and new workers launch in the additional ranges. Running ones stay.",
            but=refused_if("one is removed", _additional_cidrs_objection, Baseline.COMPLETED),
        ),
        default=[],
    )
    topology: Literal["public", "private"] = setting(
        "Whether machines have public addresses, or sit behind NAT gateways.",
        refused("every machine would lose its route while it still runs"),
        default="public",
    )
    service_cidr: fields.Cidr = setting(
        "The range for Services.",
        refused("existing Services keep addresses from the old range"),
        default=IPv4Network("100.64.0.0/16"),
    )
    cluster_domain: fields.Domain = setting(
        "The cluster's own DNS domain.",
        refused("running pods would keep looking up the old domain"),
        default="cluster.local",
    )
    plugin: Literal["vpc", "cilium", "calico", "none"] = setting(
        "vpc gives pods addresses of the VPC. With none, you install a plugin yourself.",
        refused("pods on old and new nodes couldn't reach each other"),
        default="vpc",
    )
    plugin_version: fields.Release = setting(
        "The version of Cilium or Calico. Unset: pinned for each Kubernetes version.",
        in_place(
            _UPDATES_PLUGIN,
            but=refused_if("Cilium skips a minor version", _plugin_version_objection, Baseline.COMPLETED),
        ),
        default=None,
    )
    plugin_values: fields.ChartValues = setting(
        "Values of Cilium's or Calico's Helm chart, merged over Keelson's.",
        in_place(_UPDATES_PLUGIN),
        default={},
    )
    pod_cidr: fields.Cidr = setting(
        "The range for pods, unless the plugin is vpc.",
        refused("existing Nodes keep ranges from the old one"),
        default=IPv4Network("100.96.0.0/11"),
    )
    node_cidr_mask_size: fields.Whole = setting(
        "The prefix length of each node's share of podCidr.",
        refused("existing Nodes keep ranges of the old size"),
        default=24,
        ge=16,
        le=28,
    )

    def uses(self, name: str) -> bool:
        return self.plugin != "vpc" or name not in ("pod_cidr", "node_cidr_mask_size")

    @model_validator(mode="after")
    def _zones_of_subnets(self) -> Self:
        if self.subnets and "zones" not in self.model_fields_set:
            object.__setattr__(self, "zones", sorted(self.subnets.keys() - set(self.additional_zones)) or 1)
        return self


class EgressProxySpec(Settings):
    url: Annotated[str | None, fields.optional(registries.proxy_url)] = setting(
        "The proxy through which machines and add-ons reach the internet and AWS.", replaces(), default=None
    )
    no_proxy: Annotated[list[str], fields.or_empty(values.list_of(registries.exempt_host, unique=True))] = (
        setting(
            "Hosts, domains and ranges to reach directly, beside private ranges and the cluster's own names.",
            replaces(),
            default=[],
        )
    )

    def uses(self, name: str) -> bool:
        return self.url is not None


class ApiSpec(Settings):
    load_balancer: Literal["public", "internal", "none"] = setting(
        "The network load balancer in front of the API servers.",
        in_place("The load balancer is created, replaced or deleted."),
        default="public",
    )
    dns: Literal["public", "private", "none"] = setting(
        "The kind of Route 53 zone in which Keelson keeps publicName's record.",
        in_place("The API's DNS record is updated."),
        default="none",
    )
    zone: fields.HostedZone = setting("The name of an existing hosted zone.", _UPDATES_RECORD, default=None)
    public_name: fields.PublicName = setting(
        "The API's DNS name. With a zone, it defaults to api.<clusterName>.<zone>.",
        in_place(
            "API servers renew their certificates, and the DNS record and kubeconfig follow.",
            but=_RENAMES_CERTIFICATE,
        ),
        default=None,
    )
    additional_names: fields.CertificateNames = setting(
        "More names and addresses for the API servers' certificate.",
        in_place("API servers renew their certificates."),
        default=[],
    )
    allowed_cidrs: fields.Cidrs = setting(
        "Who may reach the API.",
        in_place("The firewall's rules for the API are updated."),
        default=[IPv4Network("0.0.0.0/0")],
    )
    certificate_arn: fields.CertificateArn = setting(
        "An ACM certificate for publicName, held by the load balancer.", _UPDATES_LISTENERS, default=None
    )
    request_certificate: fields.Switch = setting(
        "Request an ACM certificate for publicName, and validate it by DNS.",
        _UPDATES_LISTENERS,
        default=False,
    )
    certificate: fields.Pem = setting(
        "A PEM chain for publicName, served by SNI. Its key is the secret apiCertificateKey.",
        in_place(
            "API servers load the new certificate.",
            but=replaces(Scope.API_SERVERS, when="it is added or removed"),
        ),
        default=None,
    )
