"""Builds the environment that sends a program's requests through the stack's egress proxy."""

from urllib.parse import urlsplit

from ..protocol import layout
from ..spec.models.cluster import ClusterSpec
from ..spec.readers.names import is_within

# All private ranges, so that adding one to the VPC restarts nothing.
_PRIVATE = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")


def proxy_variables(spec: ClusterSpec) -> dict[str, str]:
    """Return the variables in upper case, as Go's programs read them, or none if there is no proxy."""
    if not (url := spec.egress_proxy.url):
        return {}
    network = spec.network
    ranges = [network.cidr, network.service_cidr, *([network.pod_cidr] if network.plugin != "vpc" else [])]
    names = ["localhost", "127.0.0.1", ".svc", f".{network.cluster_domain}", f".{layout.DOMAIN}"]
    direct = dict.fromkeys([*names, *_PRIVATE, *map(str, ranges), *sorted(spec.egress_proxy.no_proxy)])
    return {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": ",".join(direct)}


def apt_proxy(spec: ClusterSpec) -> dict[str, str]:
    """Return cloud-init's proxy settings for apt, unless the archive's mirror is to be reached directly."""
    mirror = urlsplit(spec.mirrors.packages or "").hostname
    is_direct = mirror and any(is_within(mirror, host.lstrip(".")) for host in spec.egress_proxy.no_proxy)
    url = spec.egress_proxy.url
    return {"http_proxy": url, "https_proxy": url} if url and not is_direct else {}
