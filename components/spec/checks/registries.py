"""Checks the settings of image registries and of the egress proxy."""

from ...protocol import containerd
from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..topology import groups
from .access import check_authority
from .unused import warn_unused


def check_registries(spec: ClusterSpec, report: Report) -> None:
    if not spec.egress_proxy.url:
        warn_unused("egressProxy", spec.egress_proxy, "egressProxy.url is unset", "egressProxy.url", report)
    logins: dict[str, object] = {}
    for name, registry in spec.registries.items():
        path = join("registries", name)
        hosts = {
            join(path, "host", index): (host["url"], host)
            for index, host in enumerate(registry.get("host", []))
        }
        for at, (url, host) in {path: (containerd.server_of(name, registry), registry), **hosts}.items():
            if "ca" in host:
                check_authority(f"{at}.ca", host["ca"], report)
            if host.get("skip_verify"):
                report.warn(
                    f"{at}.skip_verify", "lets anyone on the path choose the images; give its ca instead"
                )
            if "auth" in host and url.startswith("http://"):
                report.warn(f"{at}.auth", f"is sent to {url} unencrypted; use https")
            if "auth" in host and logins.setdefault(containerd.host_of(url), host["auth"]) != host["auth"]:
                report.error(
                    f"{at}.auth", f"differs from another login to {containerd.host_of(url)}, which has one"
                )
        if not registry:
            report.warn(path, "has no effect: it sets nothing")
    for group in groups(spec) if spec.registries else ():
        for index, file in enumerate(group.machine.cloud_config.get("write_files", [])):
            name = file["path"].removeprefix(f"{containerd.HOSTS_FOLDER}/").removesuffix("/hosts.toml")
            if name in spec.registries:
                place = join(group.path, "cloudConfig", "write_files", index)
                report.error(place, f"is written by Keelson from {join('registries', name)}; remove one")
