"""The add-ons' images, pinned for each minor release of Kubernetes."""

from typing import NamedTuple

from ..spec.models.cluster import ClusterSpec
from ..spec.models.software import AddonSpec
from ..spec.versions import release

REPOSITORIES = {
    "cloud-controller": "provider-aws/cloud-controller-manager",
    "autoscaler": "autoscaling/cluster-autoscaler",
    "metrics-server": "metrics-server/metrics-server",
    "kube-network-policies": "networking/kube-network-policies",
    "ebs-driver": "provider-aws/aws-ebs-csi-driver",
    "csi-provisioner": "sig-storage/csi-provisioner",
    "csi-attacher": "sig-storage/csi-attacher",
    "csi-resizer": "sig-storage/csi-resizer",
    "csi-registrar": "sig-storage/csi-node-driver-registrar",
    "csi-liveness": "sig-storage/livenessprobe",
}


class _Storage(NamedTuple):
    provisioner: str
    resizer: str


def _pins(cloud_controller: str, autoscaler: str, metrics_server: str, storage: _Storage) -> dict[str, str]:
    return {
        "cloud-controller": cloud_controller,
        "autoscaler": autoscaler,
        "metrics-server": metrics_server,
        "kube-network-policies": "1.1.1",
        "ebs-driver": "1.63.0",
        "csi-provisioner": storage.provisioner,
        "csi-attacher": "4.12.0",
        "csi-resizer": storage.resizer,
        "csi-registrar": "2.17.0",
        "csi-liveness": "2.19.0",
    }


# The later sidecars use the VolumeAttributesClass API that came with 1.34.
_EARLY, _LATE = _Storage("5.3.0", "1.14.0"), _Storage("6.3.0", "2.2.1")
PINS = {
    32: _pins("1.32.8", "1.32.7", "0.8.1", _EARLY),
    33: _pins("1.33.4", "1.33.5", "0.8.1", _EARLY),
    34: _pins("1.34.3", "1.34.4", "0.9.0", _LATE),
    35: _pins("1.35.2", "1.35.2", "0.9.0", _LATE),
    36: _pins("1.36.1", "1.36.1", "0.9.0", _LATE),
}


def addon_settings(spec: ClusterSpec) -> dict[str, AddonSpec]:
    """Return each add-on's settings, by its main program."""
    addons = spec.addons
    return {
        "cloud-controller": addons.cloud_controller,
        "ebs-driver": addons.ebs_csi,
        "autoscaler": addons.cluster_autoscaler,
        "metrics-server": addons.metrics_server,
        "kube-network-policies": addons.network_policy,
    }


def pinned(spec: ClusterSpec, program: str) -> str:
    """Return the program's pinned image, by its upstream name and not a mirror's."""
    chosen = addon_settings(spec).get(program)
    version = (chosen and chosen.version) or PINS[release(spec.kubernetes_version).minor][program]
    return f"registry.k8s.io/{REPOSITORIES[program]}:v{version}"
