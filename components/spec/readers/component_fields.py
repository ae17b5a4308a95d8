"""Reads the settings of etcd, kube-proxy and CoreDNS, and the resources of Keelson's pods."""

from typing import Any

from ...protocol.etcd import QUOTA_BYTES
from . import names, units, values
from .kubelet_values import INT32
from .values import list_of, record, whole_between

# By etcd's own names. Its addresses, certificates and folders are Keelson's.
etcd_options = record(
    {
        "election-timeout": whole_between(100, 50_000),
        "heartbeat-interval": whole_between(10, 10_000),
        "log-level": values.one_of("debug", "info", "warn", "error"),
        "max-request-bytes": whole_between(1536 << 10, 10 << 20),  # the API server counts on etcd's default
        "max-txn-ops": whole_between(128, INT32),
        "metrics": values.one_of("basic", "extensive"),
        "quota-backend-bytes": whole_between(1 << 30, QUOTA_BYTES),
        "snapshot-count": whole_between(1000, INT32),
    }
)


def _period(value: object) -> str:
    if not units.seconds(found := units.duration(value)) > 0:
        raise values.expected("longer than zero", value)
    return str(found)


def _node_port_range(value: object) -> str:
    return "primary" if value == "primary" else str(names.cidr(value))


_COUNT = whole_between(0, INT32)
_TIMEOUTS = ("tcpCloseWaitTimeout", "tcpEstablishedTimeout", "udpStreamTimeout", "udpTimeout")
kube_proxy_config = record(
    {
        "clientConnection": record({"qps": whole_between(1, INT32), "burst": whole_between(1, INT32)}),
        "configSyncPeriod": _period,
        "conntrack": record(
            {"maxPerCore": _COUNT, "min": _COUNT, "tcpBeLiberal": values.boolean}
            | dict.fromkeys(_TIMEOUTS, units.duration)
        ),
        "logging": record({"verbosity": whole_between(0, 10), "format": values.one_of("text", "json")}),
        "nftables": record(
            {"masqueradeAll": values.boolean, "minSyncPeriod": units.duration, "syncPeriod": _period}
        ),
        "nodePortAddresses": list_of(_node_port_range, unique=True),
    }
)


def _quantity(value: object) -> str:
    return str(units.quantity(values.text_or_number(value)))


def resources(value: object) -> dict[str, Any]:
    amounts = record({"cpu": _quantity, "memory": _quantity})
    return record({"requests": amounts, "limits": amounts})(value)


def name_server(value: object) -> str:
    address, colon, port = values.text(value).partition(":")
    if not names.is_address(address) or (colon and not (port.isdecimal() and 0 < int(port) < 65536)):
        raise values.expected("an IPv4 address with an optional port, such as 10.0.0.2:53", value)
    if address.startswith("127."):
        raise ValueError(f"{address} would be CoreDNS itself; give the server's address in the network")
    return f"{address}{colon}{port}"


name_servers = list_of(name_server, unique=True)
MAX_NAME_SERVERS = 15  # CoreDNS exits with more


def stub_domain(domain: str, value: object) -> list[str]:
    names.dns_name(domain)
    if not 1 <= len(servers := name_servers(value)) <= MAX_NAME_SERVERS:
        raise ValueError(f"must list 1 to {MAX_NAME_SERVERS} servers, not {len(servers)}")
    return servers
