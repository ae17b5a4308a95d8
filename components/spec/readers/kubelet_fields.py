"""Validates KubeletConfiguration fields by upstream's types, and by what the kubelet will start with.

The fields of every supported release are accepted here. kubelet/checks.py then checks them against the
cluster's release and against each other.
"""

from functools import cache
from typing import Any

from ..tables import table
from . import units, values
from .kubelet_values import INT32, STRICTER_READERS
from .values import Reader, list_of, whole_between

_SERVES_API = "the API servers and security groups expect every kubelet on port 10250 of its node's address"
_AUTHENTICATES = "the kubelet accepts only callers that the cluster authenticates; grant access with RBAC"
_ROTATES = "each kubelet requests and renews its own certificates; there is nothing to set"
# Names that kOps and kubeadm give to the kubelet's flags.
_NOT_FIELDS = {
    **dict.fromkeys(("nodeLabels", "labels"), "set the group's labels"),
    "taints": "set the group's taints",
    "hostnameOverride": "set nodeName",
    "extraArgs": "the kubelet takes no flags here, so set the matching field",
}
OWNED = {
    "apiVersion": "it is kubelet.config.k8s.io/v1beta1",
    "kind": "it is KubeletConfiguration",
    "address": _SERVES_API,
    "port": _SERVES_API,
    "enableServer": _SERVES_API,
    "authentication.anonymous.enabled": _AUTHENTICATES,
    "authentication.webhook.enabled": _AUTHENTICATES,
    "authentication.x509.clientCAFile": _AUTHENTICATES,
    "authorization.mode": _AUTHENTICATES,
    "cgroupDriver": "it is systemd, and must match containerd's",
    "containerRuntimeEndpoint": "every node runs containerd",
    "podCIDR": "set network.podCidr and network.nodeCidrMaskSize",
    "providerID": "each machine has its own, made from its zone and instance id",
    "registerNode": "every node registers itself",
    "registerWithTaints": "set the group's taints",
    "rotateCertificates": _ROTATES,
    "serverTLSBootstrap": _ROTATES,
    "tlsCertFile": _ROTATES,
    "tlsPrivateKeyFile": _ROTATES,
    "staticPodPath": "the control plane runs from it; use a DaemonSet for pods of your own",
}
# The values of those fields that agree with Keelson's own, so that a whole file can be pasted.
_AGREEING: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("podCIDR", "providerID", "tlsCertFile", "tlsPrivateKeyFile"), ("",)),
    **dict.fromkeys(("enableServer", "registerNode", "rotateCertificates", "serverTLSBootstrap"), (True,)),
    "apiVersion": ("kubelet.config.k8s.io/v1beta1",),
    "kind": ("KubeletConfiguration",),
    "address": ("0.0.0.0", ""),
    "port": (10250,),
    "authentication.anonymous.enabled": (False,),
    "authentication.webhook.enabled": (True,),
    "authentication.x509.clientCAFile": ("/etc/kubernetes/pki/ca.crt", ""),
    "authorization.mode": ("Webhook", ""),
    "cgroupDriver": ("systemd", ""),
    "containerRuntimeEndpoint": (
        *(f"unix://{var}/run/containerd/containerd.sock" for var in ("", "/var")),
        "",
    ),
    "registerWithTaints": ([],),
    "staticPodPath": ("/etc/kubernetes/manifests", "/etc/kubernetes/manifests/", ""),
}
_AS_KEELSONS = object()


_SCALARS: dict[str, Reader[Any]] = {
    "bool": values.boolean,
    "string": values.text,
    "int32": whole_between(-INT32 - 1, INT32),
    "uint32": whole_between(0, 2**32 - 1),
    "int64": whole_between(-(2**63), 2**63 - 1),
    "float": values.number,
    "duration": units.duration,
    "quantity": units.whole_quantity,
}


@cache
def _all_fields() -> dict[str, Any]:
    return {name: kind for fields in table("kubelet").values() for name, kind in fields.items()}


def _agrees(kind: Any, path: str, value: object) -> bool:
    try:
        return (_SCALARS[kind](value) if isinstance(kind, str) else values.decoded(value)) in _AGREEING[path]
    except ValueError:
        return False


def _read(kind: Any, path: str, value: object) -> Any:
    if path in OWNED:
        if _agrees(kind, path, value):
            return _AS_KEELSONS
        raise ValueError(f"is set by Keelson: {OWNED[path]}")
    if value is None and path:
        raise ValueError(values.NO_VALUE)
    if kind == "string" and value == "":  # the kubelet's own default
        return ""
    if path in STRICTER_READERS:
        return STRICTER_READERS[path](value)
    if isinstance(kind, str):
        return _SCALARS[kind](value)
    if isinstance(kind, dict):
        read = values.map_of(lambda key, item: _read_field(kind, path, key, item))(value)
        kept = {key: item for key, item in read.items() if item is not _AS_KEELSONS}
        return _AS_KEELSONS if path and read and not kept else kept
    if kind[0] == "list":
        return list_of(lambda item: _read(kind[1], path, item))(value)
    return values.map_of(lambda _, item: _read(kind[1], path, item))(value)


def _read_field(fields: dict[str, Any], parent: str, key: str, value: object) -> Any:
    if not parent and key in _NOT_FIELDS:
        raise ValueError(f"is not a field of KubeletConfiguration; {_NOT_FIELDS[key]}")
    if key not in fields:
        raise ValueError(values.unknown_key(key, fields))
    return _read(fields[key], f"{parent}.{key}" if parent else key, value)


def kubelet_overrides(value: object) -> dict[str, Any]:
    found: dict[str, Any] = _read(_all_fields(), "", value)
    return found
