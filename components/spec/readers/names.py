"""Readers for the names and addresses that DNS, Kubernetes and AWS have rules for."""

import re
from ipaddress import IPv4Network, ip_address, ip_interface

from ..findings import listed, shown, suggestion
from ..tables import table
from .values import expected, not_one_of, text

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
MAX_DNS_NAME = 253
# A tag key holds 128 characters, and the cluster's name ends one.
MAX_CLUSTER_NAME = 128 - len("kubernetes.io/cluster/")

_DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DNS_NAME = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_LABEL_WORD = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
_LABEL_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def is_dns_name(name: str) -> bool:
    return len(name) <= MAX_DNS_NAME and bool(_DNS_NAME.fullmatch(name))


def is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return "%" not in name


def is_within(name: str, domain: str) -> bool:
    return name == domain or name.endswith(f".{domain}")


def dns_name(value: object) -> str:
    """Read a DNS name, and return it in lower case with no final dot."""
    name = text(value).lower().removesuffix(".")
    if not is_dns_name(name) or name.rpartition(".")[2].isdigit():
        rule = f"letters, digits and '-', at most 63 between dots and {MAX_DNS_NAME} in all"
        raise expected(f"a DNS name ({rule})", value)
    return name


def zone_name(value: object) -> str:
    if re.fullmatch(r"Z[A-Z0-9]{8,}", text(value)):
        raise ValueError("must be the hosted zone's name, such as example.com, not its id")
    return dns_name(value)


def certificate_name(value: object) -> str:
    name = text(value)
    if is_address(name):
        return str(ip_address(name))
    return f"*.{dns_name(name[2:])}" if name.startswith("*.") else dns_name(name)


def cluster_name(value: object) -> str:
    name = text(value)
    if len(name) > MAX_CLUSTER_NAME:
        raise ValueError(f"has {len(name)} characters, and AWS's tag keys leave room for {MAX_CLUSTER_NAME}")
    if not is_dns_name(name):
        raise expected("lower-case letters, digits, '-' and '.', as in a DNS name", value)
    return name


def region(value: object) -> str:
    name = text(value)
    if not re.fullmatch(r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]", name):
        raise ValueError(
            f"{expected('a region such as eu-west-1', value)}{suggestion(name, table('regions'))}"
        )
    return name


def partition(region: str) -> str:
    """Return the region's AWS partition, which is the second field of an ARN."""
    prefixes = {"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc"}
    return next((name for start, name in prefixes.items() if region.startswith(start)), "aws")


def kubernetes_version(value: object) -> str:
    patches = table("patches")
    version = str(value).removeprefix("v")
    parts = re.fullmatch(r"1\.([1-9][0-9]?)\.(0|[1-9][0-9]{0,2})", version)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", version):
        raise ValueError(
            f'must be a full version in quotes, such as "1.34.3", not {version} '
            "(YAML reads an unquoted 1.30 as the number 1.3)"
        )
    if not parts:
        raise expected('a released version such as "1.34.3"', value)
    if parts[1] not in patches:
        raise ValueError(
            f"{version} is not supported; Keelson knows {listed((f'1.{minor}' for minor in patches), 'and')}"
        )
    return version


def containerd_version(value: object) -> str:
    version = str(value).removeprefix("v")
    parts = re.fullmatch(r"([1-9])\.(0|[1-9][0-9]?)\.(0|[1-9][0-9]?)", version)
    if not parts:
        raise expected('a full version such as "2.1.9"', value)
    if parts[1] != "2" or parts[2] == "0":
        raise ValueError(
            f"{version} is not supported; choose 2.1 or a later 2.x, or unset it for Debian's 1.7"
        )
    return version


def machine_type_name(value: object) -> str:
    name = text(value)
    if name not in table("machines"):
        hint = suggestion(name, table("machines"))
        raise ValueError(f"{shown(name)} is not an EC2 instance type that Keelson knows{hint}")
    return name


def cidr(value: object) -> IPv4Network:
    try:
        written = ip_interface(str(value))
    except ValueError:
        raise expected("an IPv4 range such as 10.0.0.0/16", value) from None
    if not isinstance(written.network, IPv4Network):
        raise ValueError(f"must be an IPv4 range, not {value}: Keelson's clusters have no IPv6")
    if written.ip != written.network.network_address:
        raise ValueError(
            f"{value} does not start at its range's first address; did you mean {written.network}?"
        )
    return written.network


def label_key(value: object) -> str:
    key = text(value)
    prefix, slash, name = key.rpartition("/")
    if not _LABEL_WORD.fullmatch(name) or (slash and not is_dns_name(prefix)):
        raise ValueError(
            f"{shown(key)} is not a valid key: after an optional lower-case DNS name and '/', "
            f"it takes {_LABEL_RULE}"
        )
    return key


def label_value(value: object) -> str:
    found = "" if value is None else text(value)
    if found and not _LABEL_WORD.fullmatch(found):
        raise ValueError(f"{shown(found)} is not a valid value: it takes {_LABEL_RULE}")
    return found


def label(key: str, value: object) -> str:
    label_key(key)
    return label_value(value)


def taint_fields(value: str) -> dict[str, str]:
    """Split kubectl's key=value:Effect into a taint's fields."""
    pair, colon, effect = value.rpartition(":")
    if not colon:
        raise expected(f"key=value:Effect or key:Effect, where the effect is {listed(TAINT_EFFECTS)}", value)
    if effect not in TAINT_EFFECTS:
        raise ValueError(f"the effect {not_one_of(TAINT_EFFECTS, effect)}")
    key, _, content = pair.partition("=")
    return {"key": label_key(key), "value": label_value(content), "effect": effect}


def flag_name(name: str) -> str:
    if "=" in name or name.startswith("-"):
        bare, _, value = name.lstrip("-").partition("=")
        raise ValueError(f"must be the flag's bare name; write {bare}: {value or 'VALUE'}")
    return name
