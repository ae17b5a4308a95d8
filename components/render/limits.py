"""Checks that each group's user data fits EC2's size limit, which takes rendering it."""

from ..spec.catalogue import settings_of
from ..spec.findings import ConfigError, Finding
from ..spec.loading.load import RefusedSpecError
from ..spec.models.cluster import ClusterSpec
from ..spec.models.effects import Action
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import Group, Role, groups
from .names import SketchedNames
from .user_data import user_data

USER_DATA_BYTES = 16384
ANY_ACCOUNT = "0" * 12  # the account shows only in a hash, so any gives the same sizes
# Of a node group's launch settings, only its machine types and volumes shape its user data.
_IN_USER_DATA = {"volumes"} | {
    setting.attributes[0]
    for setting in settings_of(NodeGroupSpec)
    if setting.effect.action not in (Action.NOTHING, Action.IN_PLACE) and not setting.effect.at_launch
}


def sketched_names(spec: ClusterSpec) -> SketchedNames:
    return SketchedNames(spec.cluster_name, spec.region, ANY_ACCOUNT)


def _size_key(group: Group) -> str:
    """Return a key that groups share only if their user data has the same size."""
    if group.role is not Role.WORKER:
        return f"{group.path}/{len(group.name)}"
    values = [value for name, value in group.machine if name in _IN_USER_DATA]
    return repr([len(group.name), group.machine_types, values])


def user_data_sizes(spec: ClusterSpec) -> dict[str, int]:
    """Return the largest user data's size at each config path. Groups that are alike are rendered once."""
    names = sketched_names(spec)
    measured: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for group in groups(spec):
        if (key := _size_key(group)) not in measured:
            measured[key] = len(user_data(spec, group, names).encode())
        sizes[group.path] = max(sizes.get(group.path, 0), measured[key])
    return sizes


def user_data_errors(spec: ClusterSpec) -> list[Finding]:
    return [
        Finding(
            path,
            f"its user data comes to {size:,} bytes, and EC2 takes {USER_DATA_BYTES:,}. "
            "Shorten the cloudConfig, kubelet settings, extraArgs, audit rules or certificates that reach it",
        )
        for path, size in user_data_sizes(spec).items()
        if size > USER_DATA_BYTES
    ]


def all_errors(refusal: ConfigError) -> list[Finding]:
    """Return an invalid config's errors, and also its user-data errors if that can still be rendered."""
    # The cluster's DNS address is in the user data, and a refused range may be too small to hold it.
    has_dns_address = all(error.path != "network.serviceCidr" for error in refusal.errors)
    if isinstance(refusal, RefusedSpecError) and has_dns_address:
        return refusal.errors + user_data_errors(refusal.spec)
    return refusal.errors
