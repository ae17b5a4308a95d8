"""Gives the checks a group's merged kubelet settings, and the config path that each value came from."""

from collections.abc import Iterable
from typing import Any

from ..findings import Report, join
from ..gates import Gates
from ..models.cluster import ClusterSpec
from ..topology import Group
from ..versions import release
from .settings import kubelet_settings


class Kubelet:
    """A group's merged kubelet settings. It reports each finding at the path where the stack sets the field.

    A field is named by its top-level key, or by that and a key inside it: "evictionHard/memory.available".
    """

    def __init__(self, spec: ClusterSpec, group: Group, report: Report) -> None:
        self.spec = spec
        self.group = group
        self.report = report
        self.settings = kubelet_settings(spec, group)
        self.layers = {f"{group.path}.kubelet": group.node.kubelet, "kubelet": spec.kubelet}
        own_gates = {
            f"{path}.featureGates": layer.get("featureGates", {})
            for path, layer in reversed(self.layers.items())
        }
        self.gates = Gates(
            release(spec.kubernetes_version), {"featureGates": spec.feature_gates, **own_gates}
        )

    def get(self, field: str, default: Any = None) -> Any:
        return _lookup(self.settings, field, default)

    def path_of(self, *fields: str) -> str | None:
        """Return the config path of the first of these fields that the group sets, or else the cluster."""
        for path, layer in self.layers.items():
            for field in fields:
                if _lookup(layer, field) is not None:
                    return join(path, *field.split("/"))
        return None

    def possible_paths(self, fields: Iterable[str]) -> list[str]:
        """Return every config path at which these fields could be set."""
        return [join(path, *field.split("/")) for path in self.layers for field in fields]

    def error(self, message: str, *fields: str) -> None:
        self.report.error(
            self.path_of(*fields) or f"{self.group.path}.kubelet", message, self.possible_paths(fields)
        )

    def warn(self, message: str, *fields: str) -> None:
        self.report.warn(
            self.path_of(*fields) or f"{self.group.path}.kubelet", message, self.possible_paths(fields)
        )

    def needs_own_image(self, message: str, *fields: str) -> None:
        """Report a setting that Debian's image can't support. With a custom AMI it is only a warning."""
        may_have = (self.group.machine.image or "").startswith("ami-")
        if may_have:
            self.warn(message, *fields)
        else:
            self.error(f"{message}; remove it, or set image to an AMI that is prepared for it", *fields)

    def needs_gate(self, field: str, gate: str) -> None:
        """Report an error if the feature gate that this field needs is off."""
        known = field.partition("/")[0] in self.gates.release.facts("kubelet")
        if known and not self.gates.enabled(gate):
            message = f"needs the feature gate {gate}, which is off; set featureGates.{gate} to true"
            self.report.error(
                self.path_of(field) or "kubelet", message, ["kubernetesVersion", *self.gates.paths(gate)]
            )


def _lookup(settings: Any, field: str, default: Any = None) -> Any:
    *parents, key = field.split("/")
    for parent in parents:
        settings = settings.get(parent, {})
    return settings.get(key, default)
