"""Checks a group's cloud-config against Keelson's own, and for what would silently do nothing."""

import json
import re
from typing import Any

from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..readers.secrets import holds_credential
from ..tables import table
from ..topology import Group

# Files that other installers' units read, and Keelson's don't.
_UNREAD = {
    "/etc/default/kubelet": "kubelet",
    "/etc/sysconfig/kubelet": "kubelet",
    "/etc/kubernetes/kubelet-config.json": "kubelet",
    "/etc/kubernetes/kubelet/kubelet-config.json": "kubelet",
    "/var/lib/kubelet/config.yaml": "kubelet",
    "/var/lib/kubelet/kubeadm-flags.env": "kubelet",
    "/etc/default/etcd": "etcd.options",
    "/etc/docker/daemon.json": "containerd or registries",
    "/etc/kubernetes/kubeadm.yaml": "kubeApiServer",
}
_KUBELET_VARIABLE = re.compile(r"KUBELET_\w*ARGS")
_TEMPLATE = re.compile(r"\{\{-? *(ds|v1|instance_id|local_hostname|region|availability_zone)\b[^}]*\}\}")


def _taken_keys(spec: ClusterSpec) -> dict[tuple[str, ...], str]:
    """Return the places in cloud-config that Keelson fills, with the setting that does."""
    mirrors, taken = spec.mirrors, dict[tuple[str, ...], str]()
    if mirrors.packages:
        taken |= {("apt", key): "mirrors.packages" for key in ("primary", "security")}
    if spec.egress_proxy.url:
        taken |= {("apt", key): "egressProxy.url" for key in ("proxy", "http_proxy", "https_proxy")}
    if mirrors.certificate_authority:
        taken |= {(key,): "mirrors.certificateAuthority" for key in ("ca_certs", "ca-certs")}
    return taken


def _check_files(path: str, files: list[dict[str, Any]], report: Report) -> None:
    for index, file in enumerate(files):
        is_drop_in = file["path"].startswith("/etc/systemd/system/kubelet.service.d/")
        content = file.get("content", "")
        sets_variable = is_drop_in and _KUBELET_VARIABLE.search(content) and "ExecStart" not in content
        if instead := "kubelet" if sets_variable else _UNREAD.get(file["path"]):
            report.warn(
                join(path, index), f"has no effect: nothing reads it on these machines; set {instead}"
            )


def check_cloud_config(spec: ClusterSpec, group: Group, report: Report) -> None:
    if not (config := group.machine.cloud_config):
        return
    is_debians, taken = not (group.machine.image or "").startswith("ami-"), _taken_keys(spec)
    for key, value in config.items():
        is_inherited = spec.machines.cloud_config.get(key) == value
        path, text = join("machines" if is_inherited else group.path, "cloudConfig", key), json.dumps(value)
        for place in [(key,), *((key, inner) for inner in (value if isinstance(value, dict) else ()))]:
            if place in taken:
                report.error(join(path, *place[1:]), f"is set by Keelson from {taken[place]}; remove it")
        if is_debians and not table("cloud_config")[key]["runs"]:
            message = "has no effect: Debian's cloud-init doesn't run the module that reads it"
            report.warn(path, message, [f"{group.path}.image"])
        if variable := _TEMPLATE.search(text):
            fix = "run `cloud-init query` in runcmd"
            report.warn(path, f"{variable[0][:60]} stays as it is, since this is no template; {fix}")
        if holds_credential(text.replace(r"\n", " ")):
            message = "seems to hold a credential, which all who may describe the machine can read"
            report.warn(path, f"{message}; use secretFiles")
        if key == "write_files":
            _check_files(path, value, report)
    has_keys = spec.access.ssh_key_name or spec.access.ssh_public_keys
    if has_keys and "default" not in config.get("users", ["default"]):
        message = "leaves out `default`, so there is no user admin for the SSH keys under access"
        report.warn(join(group.path, "cloudConfig", "users"), message)
