"""What a group's machines are made of. A roll replaces exactly those whose settings here differ."""

import json
from typing import Any

from ..spec.models.cluster import ClusterSpec
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import API_ROLES, NODE_ROLES, Group, zone_count
from .agent_archive import agent_archive
from .documents import pem_blocks
from .kubeadm import kubeadm_config
from .kubelet import kubelet_config
from .mirrors import security_archive
from .names import Names, digest
from .user_data import agent_settings, user_data

DIGEST_LENGTH = 16
KUBEADM_COMPONENTS = {
    "apiServer": "kubeApiServer",
    "controllerManager": "kubeControllerManager",
    "scheduler": "kubeScheduler",
}


def launch_settings(spec: ClusterSpec, group: Group) -> dict[str, Any]:
    """What EC2 launches a machine with, beside its user data and image."""
    machine = group.machine
    found: dict[str, Any] = {
        "machineType": machine.machine_type,
        "rootVolumeSize": machine.root_volume_size,
        "rootVolumeType": machine.root_volume_type,
        "rootVolumeIops": machine.root_volume_iops,
        "rootVolumeThroughput": machine.root_volume_throughput,
        "generation": machine.generation,
        "sshKeyName": spec.access.ssh_key_name,
    }
    if isinstance(machine, NodeGroupSpec):  # a fixed interface's security groups change in place
        found["securityGroups"] = sorted(machine.security_groups)
        found["otherMachineTypes"] = sorted(machine.other_machine_types)
        found["zones"] = sorted(machine.zones) if len(machine.zones) < zone_count(spec) else None
        # A new price applies to later launches, and is no reason to give up what runs.
        shares = machine.spot.model_dump(by_alias=True, exclude={"max_price"})
        found["spot"] = machine.spot.enabled and shares
    return _set_only(found)


def _set_only(settings: dict[str, Any]) -> dict[str, Any]:
    """So that a release which adds a setting replaces no machine that doesn't use it."""
    return {key: value for key, value in settings.items() if value}


def machine_settings(spec: ClusterSpec, group: Group, names: Names) -> dict[str, Any]:
    """For people to read in a preview, under the names that the config has."""
    machine, agent = group.machine, agent_settings(spec, group, names)
    found: dict[str, Any] = {
        **launch_settings(spec, group),
        "image": machine.image or "pinned at creation",
        "agent": agent_archive().sha256[:12],
        "cloudConfig": machine.cloud_config,
        "ssm": agent.ssm,
        "sshPublicKeys": [_label(key) for key in sorted(spec.access.ssh_public_keys)],
        "mirrors": _set_only(
            {
                "files": spec.mirrors.files,
                "packages": spec.mirrors.packages,
                "securityPackages": security_archive(spec),
                "images": agent.node and spec.mirrors.images,
                "certificateAuthority": _digests(spec.mirrors.certificate_authority),
            }
        ),
    }
    if agent.etcd_version:
        found["etcd"] = {
            "version": agent.etcd_version,
            "members": agent.etcd_members,
            "endpoints": agent.etcd_remotes,
        }
    if group.role in NODE_ROLES:
        found["kubernetesVersion"] = spec.kubernetes_version
        found["nodeName"] = group.node.node_name or spec.node_name
        found["pullFromEcr"] = spec.iam.pull_from_ecr
        found["kubelet"] = kubelet_config(spec, group)
    if group.role in API_ROLES:
        config = kubeadm_config(spec, group, names)
        for section, setting in KUBEADM_COMPONENTS.items():
            if section in config:
                found[setting] = {flag["name"]: flag["value"] for flag in config[section]["extraArgs"]}
        found["encryptSecrets"] = spec.security.encrypt_secrets
        found["auditRules"] = spec.security.audit_log.enabled and spec.security.audit_log.rules
        if (oidc := spec.access.oidc).issuer_url:
            found["oidcRequiredClaims"] = oidc.required_claims
            found["oidcCertificateAuthority"] = _digests(oidc.certificate_authority)
    return _set_only(found)


def _digests(certificates: str | None) -> list[str]:
    return [f"sha256:{digest(block, DIGEST_LENGTH)}" for block in pem_blocks(certificates or "")]


def _label(ssh_key: str) -> str:
    kind, _, *comment = ssh_key.split(" ", 2)
    return " ".join([kind, f"sha256:{digest(ssh_key, DIGEST_LENGTH)}", *comment])


def revision(spec: ClusterSpec, group: Group, names: Names, image_id: str) -> str:
    parts = [user_data(spec, group, names), image_id, launch_settings(spec, group)]
    return digest(json.dumps(parts, sort_keys=True), DIGEST_LENGTH)
