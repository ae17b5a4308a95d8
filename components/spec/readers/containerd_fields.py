"""Lists the settings of containerd's CRI plugin that a stack may set, with their types and effects."""

from typing import Any

from . import units, values

_COUNT = values.whole_between(1, 2**31 - 1)
_FOLDER = values.matching(r"/[\w./-]*", "an absolute path")

# containerd reads these anew when it restarts, which its containers outlive.
ON_RESTART: dict[str, values.Reader[Any]] = {
    "cdi_spec_dirs": values.list_of(_FOLDER),
    "discard_unpacked_layers": values.boolean,
    "drain_exec_sync_io_timeout": units.duration,
    "enable_cdi": values.boolean,
    "image_pull_progress_timeout": units.duration,
    "max_concurrent_downloads": _COUNT,
    "max_container_log_line_size": values.whole_between(-1, 2**31 - 1),
    "stats_collect_period": _COUNT,
}
# These shape a pod as it starts.
FOR_NEW_PODS: dict[str, values.Reader[Any]] = {
    "device_ownership_from_security_context": values.boolean,
    "disable_apparmor": values.boolean,
    "enable_unprivileged_icmp": values.boolean,
    "enable_unprivileged_ports": values.boolean,
    "ignore_image_defined_volumes": values.boolean,
}

containerd_settings = values.record(ON_RESTART | FOR_NEW_PODS)
