"""The base of every section of the config, and the types of its fields."""

from ipaddress import IPv4Network
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from ..findings import listed
from ..readers import component_fields, names, registries, secrets, values
from ..readers.audit_rules import audit_rule
from ..readers.cloud_config import cloud_config
from ..readers.containerd_fields import containerd_settings
from ..readers.deferred import or_output
from ..readers.kubelet_fields import kubelet_overrides

MAX_ZONES = 6
MAX_MASTERS = 5
MAX_GROUP_SIZE = 5000  # the most nodes that Kubernetes supports


def optional(reader: values.Reader[Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: None if values.is_unset(value) else reader(value))


def or_empty(reader: values.Reader[Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: [] if values.is_unset(value) else reader(value))


def _quorum(*sizes: int) -> values.Reader[int]:
    def read(value: object) -> int:
        count = values.whole(value)
        if count not in sizes:
            even = count > 0 and count % 2 == 0
            why = f": an even number needs a larger quorum and survives no more failures than {count - 1}"
            raise ValueError(f"must be {listed(sizes)}, not {count}{why if even else ''}")
        return count

    return read


def _zones(value: object) -> int | list[str]:
    if not isinstance(value, list) and not str(value).startswith("["):
        if not str(value).lstrip("-").replace(".", "").isdigit():
            raise values.expected("a number of zones, or a list of their names", value)
        return values.whole_between(1, MAX_ZONES)(value)
    zones = values.list_of(values.text, unique=True)(value)
    if not 1 <= len(zones) <= MAX_ZONES:
        raise ValueError(f"must name 1 to {MAX_ZONES} zones, not {len(zones)}")
    return zones


def _number_or_share(value: object) -> int | str:
    if isinstance(value, str) and value.endswith("%"):
        percent = values.whole(value[:-1].strip()) if value[:-1].strip().isdecimal() else None
        if percent is None or percent > 100:
            raise values.expected("a whole percentage, from 0% to 100%", value)
        return f"{percent}%" if percent else 0
    return values.whole_between(0, MAX_GROUP_SIZE)(value)


def _flag(name: str, value: object) -> str:
    names.flag_name(name)
    if isinstance(value, list | dict):
        raise values.expected("one value, as on the command line (a,b for a list; a=1,b=2 for a map)", value)
    return values.text_or_number(value)


def _pem(value: object) -> str:
    if not isinstance(value, str):
        raise values.expected("a certificate chain in PEM form", value)
    if "PRIVATE KEY" in value:
        raise ValueError("holds a private key; set that with `pulumi config set --secret apiCertificateKey`")
    return value


def _authority(value: object) -> str:
    if not isinstance(value, str):
        raise values.expected("certificates in PEM form", value)
    if "PRIVATE KEY" in value:
        raise ValueError("holds a private key, which would end up in user data; give only the certificates")
    return value


_image = values.matching(
    r"ami-([0-9a-f]{8}|[0-9a-f]{17})|debian-13-([a-z]+-)?(amd64|arm64)-[0-9a-z-]+",
    "an AMI id, or the name of a Debian 13 image such as debian-13-amd64-20250814-2204",
)
_image_version = values.matching(
    r"\d{8}-\d{1,6}", "the date and build that end the name of a Debian image, such as 20260101-2345"
)
_certificate_arn = values.matching(
    r"arn:aws[a-z-]*:acm:[a-z0-9-]+:\d{12}:certificate/[\w-]+",
    "an ACM certificate's ARN, arn:aws:acm:REGION:ACCOUNT:certificate/ID",
)
_https_url = values.matching(r"https://[\w.-]+(:\d+)?(/[\w.~/%-]*)?", "an https:// URL with no query")
_mirror_url = values.matching(
    r"https?://[\w.-]+(:\d+)?(/[\w.~/-]*)?", "a URL such as https://mirror.example.com"
)
_registry = values.matching(
    r"[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?(/[a-z0-9]+([._-][a-z0-9]+)*)*",
    "a registry's host and an optional path, with no scheme, such as registry.example.com/k8s",
)
_release = values.matching(r"v?\d{1,4}\.\d{1,4}\.\d{1,4}", "a full version such as 1.2.3")
_mount_point = values.matching(r"(/[\w-][\w.-]*)+", "a folder's absolute path, such as /var/lib/containerd")
_namespace = values.matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "a namespace's name")
_instance_id = values.matching(r"i-([0-9a-f]{8}|[0-9a-f]{17})", "an instance id such as i-0123456789abcdef0")

NodeName = Literal["ip", "privateDns", "instanceId"]
VolumeType = Literal["gp3", "gp2", "io1", "io2"]
Whole = Annotated[int, BeforeValidator(values.whole)]
Switch = Annotated[bool, BeforeValidator(values.boolean)]
Cidr = Annotated[IPv4Network, BeforeValidator(names.cidr)]
Gates = Annotated[dict[str, bool], BeforeValidator(values.map_of(lambda _, value: values.boolean(value)))]
Kubelet = Annotated[dict[str, Any], BeforeValidator(kubelet_overrides)]
Containerd = Annotated[dict[str, Any], BeforeValidator(containerd_settings)]
NumberOrShare = Annotated[int | str, BeforeValidator(_number_or_share)]
Region = Annotated[str, BeforeValidator(names.region)]
ClusterName = Annotated[str, BeforeValidator(names.cluster_name)]
Version = Annotated[str, BeforeValidator(names.kubernetes_version)]
ContainerdVersion = Annotated[str | None, optional(names.containerd_version)]
Zones = Annotated[int | list[str], BeforeValidator(_zones)]
Domain = Annotated[str, BeforeValidator(names.dns_name)]
HostedZone = Annotated[str | None, optional(names.zone_name)]
PublicName = Annotated[str | None, optional(names.dns_name)]
CertificateNames = Annotated[list[str], or_empty(values.list_of(names.certificate_name))]
Cidrs = Annotated[list[IPv4Network], BeforeValidator(values.list_of(names.cidr, unique=True))]
CertificateArn = Annotated[str | None, optional(or_output(_certificate_arn))]
Pem = Annotated[str | None, optional(_pem)]
InstanceType = Annotated[str, BeforeValidator(names.machine_type_name)]
Image = Annotated[str | None, optional(_image)]
ImageVersion = Annotated[str | None, optional(_image_version)]
InstanceIds = Annotated[list[str], or_empty(values.list_of(_instance_id))]
LabelKey = Annotated[str, BeforeValidator(names.label_key)]
LabelValue = Annotated[str, BeforeValidator(names.label_value)]
Labels = Annotated[dict[str, str], BeforeValidator(values.dotted_map_of(names.label))]
OwnNodeName = Annotated[NodeName | None, optional(lambda value: value)]
OptionalWhole = Annotated[int | None, optional(values.whole)]
MasterCount = Annotated[int, BeforeValidator(values.whole_between(1, MAX_MASTERS))]
MemberCount = Annotated[int | None, optional(_quorum(1, 3, 5, 7))]
Flags = Annotated[dict[str, str], BeforeValidator(values.map_of(_flag))]
Text = Annotated[str, BeforeValidator(values.text)]
OptionalText = Annotated[str | None, optional(values.text)]
Texts = Annotated[list[str], or_empty(values.list_of(values.text, unique=True))]
TextMap = Annotated[
    dict[str, str], BeforeValidator(values.dotted_map_of(lambda _, value: values.text(value)))
]
CloudConfig = Annotated[dict[str, Any], BeforeValidator(cloud_config)]
AuditRules = Annotated[list[dict[str, Any]], or_empty(values.list_of(audit_rule))]
OptionalCidr = Annotated[IPv4Network | None, optional(names.cidr)]
OptionalCidrs = Annotated[list[IPv4Network], or_empty(values.list_of(names.cidr, unique=True))]
HttpsUrl = Annotated[str | None, optional(_https_url)]
MirrorUrl = Annotated[str | None, optional(lambda value: _mirror_url(value).rstrip("/"))]
Registry = Annotated[str | None, optional(_registry)]
Authority = Annotated[str | None, optional(_authority)]
Namespace = Annotated[str, BeforeValidator(_namespace)]
Resources = Annotated[dict[str, Any], BeforeValidator(component_fields.resources)]
Registries = Annotated[dict[str, Any], BeforeValidator(registries.registries)]
EtcdOptions = Annotated[dict[str, Any], BeforeValidator(component_fields.etcd_options)]
Secrets = Annotated[dict[str, str], BeforeValidator(values.map_of(secrets.fingerprint))]
SecretFiles = Annotated[dict[str, dict[str, str]], BeforeValidator(values.map_of(secrets.secret_file))]
Release = Annotated[str | None, optional(lambda value: _release(value).removeprefix("v"))]
ChartValues = Annotated[dict[str, Any], BeforeValidator(values.as_map)]
MountPoint = Annotated[str, BeforeValidator(_mount_point)]
OptionalVolumeType = Annotated[VolumeType | None, optional(lambda value: value)]
CpuCredits = Annotated[Literal["standard", "unlimited"] | None, optional(lambda value: value)]
ObjectName = Annotated[str | None, optional(names.dns_name)]


class Settings(BaseModel):
    """The base of every section of the config: it is immutable, and an unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        validate_by_name=True,
    )

    def uses(self, name: str) -> bool:
        """False if the section's other values switch off the field of this name."""
        return True

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: object) -> object:
        return value if isinstance(value, BaseModel) else cls._as_map(value)

    @classmethod
    def _as_map(cls, value: object) -> dict[str, Any]:
        return values.as_map(value)
