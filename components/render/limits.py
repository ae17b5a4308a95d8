"""The checks that need rendered output."""

from ..spec.findings import ConfigError, Finding
from ..spec.loading.load import RefusedSpecError
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import Group, Role, groups
from .names import Names
from .user_data import user_data

USER_DATA_BYTES = 16384
ANY_ACCOUNT = "0" * 12  # the account shows only in a hash, so any gives the same sizes
_NOT_IN_USER_DATA = (
    *("labels", "taints", "tags", "zones", "spot", "iam_policies", "iam_statements", "security_groups"),
    *("min_size", "max_size", "max_surge", "max_unavailable"),
)


def _likeness(group: Group) -> str:
    """The same for groups whose user data has the same size."""
    if group.role is not Role.WORKER:
        return f"{group.path}/{len(group.name)}"
    return repr([len(group.name), *(value for key, value in group.machine if key not in _NOT_IN_USER_DATA)])


def user_data_sizes(spec: ClusterSpec) -> dict[str, int]:
    """The largest at each path. Rendering is slow, so groups that are alike are measured once."""
    names = Names(spec.cluster_name, spec.region, ANY_ACCOUNT)
    measured: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for group in groups(spec):
        if (likeness := _likeness(group)) not in measured:
            measured[likeness] = len(user_data(spec, group, names).encode())
        sizes[group.path] = max(sizes.get(group.path, 0), measured[likeness])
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
    """A refused config's errors, with those of its user data if that can be rendered."""
    # The cluster's DNS address is in the user data, and a refused range may be too small to hold it.
    has_dns_address = all(error.path != "network.serviceCidr" for error in refusal.errors)
    if isinstance(refusal, RefusedSpecError) and has_dns_address:
        return refusal.errors + user_data_errors(refusal.spec)
    return refusal.errors
