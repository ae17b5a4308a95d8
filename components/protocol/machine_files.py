"""The files in user data that say what a machine runs. A change in place replaces these, and nothing else."""

import hashlib
import json
from collections.abc import Mapping

from . import layout
from .settings import Settings, read_settings

Files = Mapping[str, str]  # each file's text, by its path

AGENT = "/opt/keelson-agent.pyz"  # the unit fetches it
AGENT_CHECKSUM = "/etc/keelson/agent.sha256"
AGENT_UNIT = "/etc/systemd/system/keelson-agent.service"
AUDIT_POLICY = "/etc/kubernetes/audit/policy.yaml"
OIDC_AUTHORITY = f"{layout.PKI}/oidc-ca.crt"
PATHS = (
    *(layout.SETTINGS_FILE, layout.KUBELET_CONFIG_FILE, layout.KUBEADM_CONFIG_FILE),
    *(AUDIT_POLICY, OIDC_AUTHORITY, AGENT_CHECKSUM, AGENT_UNIT),
)


def digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:12]


def mode(path: str) -> int:
    return 0o644 if path.endswith(".service") else 0o600


def settings(files: Files) -> Settings:
    return read_settings(files[layout.SETTINGS_FILE])


def agent(files: Files) -> str:
    """Return the SHA-256 of the agent's archive."""
    return files[AGENT_CHECKSUM].partition(" ")[0]


def software(files: Files) -> str:
    """Return a digest of the programs that a first boot installs, and of where it gets them."""
    found = settings(files)
    of_node = found.node and [found.node.kubernetes_version, found.node.containerd_version]
    return digest([agent(files), found.etcd_version, of_node, found.files_mirror])
