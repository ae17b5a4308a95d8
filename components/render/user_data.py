"""Builds a group's user data: cloud-config with its settings as files, and a unit that runs the agent."""

import json
from dataclasses import asdict
from typing import Any

from ..protocol import layout, machine_files
from ..protocol.machine_files import AGENT, AGENT_CHECKSUM
from ..protocol.settings import NodeSettings, Settings
from ..protocol.systemd import command_line, environment, unit_file
from ..spec.kubelet.settings import prefix_count
from ..spec.machines import machine_type
from ..spec.models.cluster import ClusterSpec
from ..spec.models.machines import VolumeSpec
from ..spec.readers.units import GIB
from ..spec.secrets import secrets_of
from ..spec.topology import API_ROLES, NODE_ROLES, Group
from ..spec.versions import release
from .agent_archive import Archive, agent_archive
from .audit import audit_policy
from .config_files import files_for_agent
from .documents import ordered, pem_blocks, to_yaml
from .kubeadm import kubeadm_config, remote_etcd_members
from .kubelet import kubelet_config
from .mirrors import mirrored, security_archive
from .names import Names, SketchedNames
from .proxy import apt_proxy, proxy_variables

ETCD_VERSION = "3.5.33"
_OPTIONAL = ("etcd_options", "proxy", "volumes", "secrets", "secret_files", "config_files")
APPENDED = ("write_files", "ssh_authorized_keys")


def agent_settings(spec: ClusterSpec, group: Group, names: Names) -> Settings:
    remotes = remote_etcd_members(spec, group)
    node = None
    if group.role in NODE_ROLES:
        node = NodeSettings(
            kubernetes_version=spec.kubernetes_version,
            pause_image=mirrored(spec, release(spec.kubernetes_version).pause_image),
            name_by=group.node.node_name or spec.node_name,
            prefix_count=prefix_count(spec, group),
            vpc_cidr=str(spec.network.cidr),
            pulls_from_ecr=spec.iam.pull_from_ecr,
            containerd_version=spec.containerd_version,
            containerd=ordered(spec.containerd | group.node.containerd),
            registries=ordered(spec.registries),
        )
    return Settings(
        cluster=spec.cluster_name,
        region=spec.region,
        bucket=names.bucket,
        group=group.name,
        role=str(group.role),
        architecture=machine_type(group.machine.machine_type).architecture,
        etcd_version=ETCD_VERSION if group.etcd or remotes else None,
        etcd_members=list(group.etcd),
        etcd_remotes=remotes,
        node=node,
        files_mirror=spec.mirrors.files,
        ssm=spec.access.ssm,
        encrypts_secrets=spec.security.encrypt_secrets and group.role in API_ROLES,
        changes_in_place=spec.updates.in_place,
        etcd_metrics=spec.etcd.metrics.enabled and bool(group.etcd),
        etcd_options=ordered(spec.etcd.options) if group.etcd else {},
        proxy=proxy_variables(spec),
        volumes={device: volume.path for device, volume in volumes_by_device(group).items()},
        secrets={name: spec.secrets.get(name, "") for name in secrets_of(spec, group)},
        secret_files=ordered(group.machine.secret_files),
        config_files=files_for_agent(spec, group),
    )


def volumes_by_device(group: Group) -> dict[str, VolumeSpec]:
    """Give each of the group's volumes a device's name. etcd's have the two before these."""
    volumes = sorted(group.machine.volumes.items(), key=lambda named: (named[1].path, named[0]))
    return {f"/dev/xvd{chr(ord('h') + index)}": volume for index, (_, volume) in enumerate(volumes)}


def _agent(names: Names) -> Archive:
    """Return the agent. Packing it takes a quarter of a check's time, and any hash will do for a sketch."""
    return Archive(b"", "a" * 64) if isinstance(names, SketchedNames) else agent_archive()


def agent_unit(names: Names, proxy: dict[str, str]) -> str:
    # The AWS CLI must reach instance metadata directly, and that is plain HTTP.
    variables = {name.lower(): value for name, value in proxy.items() if name != "HTTP_PROXY"}
    source = f"s3://{names.bucket}/{_agent(names).key}"
    return unit_file(
        {
            "Unit": {
                "Description": "Keelson's agent",
                "Wants": "network-online.target",
                "After": "network-online.target",
                "StartLimitIntervalSec": "0",
            },
            "Service": {
                "Environment": environment(variables),
                "ExecStartPre": [
                    command_line(
                        "aws", "s3", "cp", "--only-show-errors", "--region", names.region, source, AGENT
                    ),
                    command_line("sha256sum", "--check", "--quiet", AGENT_CHECKSUM),
                ],
                "ExecStart": command_line("python3", AGENT),
                "Restart": "always",
                "RestartSec": "3",
                # The console can be read through EC2 when the bucket is out of the machine's reach.
                "StandardOutput": "journal+console",
            },
            "Install": {"WantedBy": "multi-user.target"},
        }
    )


def api_server_files(spec: ClusterSpec) -> dict[str, str]:
    files = {}
    if spec.security.audit_log.enabled:
        files[machine_files.AUDIT_POLICY] = to_yaml(ordered(audit_policy(spec.security.audit_log)))
    if spec.access.oidc.issuer_url and spec.access.oidc.certificate_authority:
        files[machine_files.OIDC_AUTHORITY] = "".join(pem_blocks(spec.access.oidc.certificate_authority))
    return files


def system_config(spec: ClusterSpec) -> dict[str, Any]:
    """Return the cloud-config that has cloud-init set up package mirrors, trusted CAs and SSH keys."""
    mirrors = spec.mirrors
    config: dict[str, Any] = {}
    archives = {"primary": mirrors.packages, "security": security_archive(spec)}
    if apt := apt_proxy(spec) | {
        kind: [{"arches": ["default"], "uri": url}] for kind, url in archives.items() if url
    }:
        config["apt"] = apt
    if mirrors.certificate_authority:
        config["ca_certs"] = {"trusted": pem_blocks(mirrors.certificate_authority)}
    if spec.access.ssh_public_keys:
        config["ssh_authorized_keys"] = sorted(spec.access.ssh_public_keys)
    return config


def files_of(spec: ClusterSpec, group: Group, names: Names) -> dict[str, str]:
    """Return the text of each of Keelson's files on the group's machines, by its path."""
    # Empty maps are the agent's defaults, and user data has little room.
    settings = asdict(agent_settings(spec, group, names))
    for key in _OPTIONAL:
        if not settings[key]:
            del settings[key]
    files = {layout.SETTINGS_FILE: json.dumps(settings, indent=2) + "\n"}
    if group.role in NODE_ROLES:
        files[layout.KUBELET_CONFIG_FILE] = to_yaml(kubelet_config(spec, group))
    if group.role in API_ROLES:
        files[layout.KUBEADM_CONFIG_FILE] = to_yaml(kubeadm_config(spec, group, names))
        files |= api_server_files(spec)
    files[AGENT_CHECKSUM] = f"{_agent(names).sha256}  {AGENT}\n"
    files[machine_files.AGENT_UNIT] = agent_unit(names, proxy_variables(spec))
    return files


def user_data(spec: ClusterSpec, group: Group, names: Names) -> str:
    return cloud_config(spec, group, files_of(spec, group, names))


def cloud_config(spec: ClusterSpec, group: Group, files: dict[str, str]) -> str:
    own: dict[str, Any] = {
        "manage_etc_hosts": False,  # the agent keeps etcd's names there
        **system_config(spec),
        "write_files": [
            {"path": path, "permissions": f"{machine_files.mode(path):04o}", "content": content}
            for path, content in files.items()
        ],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "keelson-agent.service"]],
    }
    if group.role in NODE_ROLES and group.node.swap_size:
        own["swap"] = {"filename": "/swapfile", "size": group.node.swap_size * GIB}
    from_stack = ordered(group.machine.cloud_config)
    if "apt" in own and "apt" in from_stack:
        own["apt"] = from_stack["apt"] | own["apt"]
    # cloud-init stops at a file that it can't write, so Keelson's come first. Its command comes last, so
    # that a machine joins only once the stack's have run.
    joined = {key: own[key] + (from_stack.get(key) or []) for key in APPENDED if key in own}
    joined["runcmd"] = (from_stack.get("runcmd") or []) + own["runcmd"]
    return "#cloud-config\n" + to_yaml(from_stack | own | joined)
