"""Deletes what the kubelet has saved under settings that have since changed. It would refuse to start."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..system import STATE, attempt, run, write

SAVED_UNDER = STATE / "kubelet-state.json"
CPUS, MEMORY = (f"/var/lib/kubelet/{kind}_manager_state" for kind in ("cpu", "memory"))
SHUTDOWN_DELAY = "/etc/systemd/logind.conf.d/99-kubelet.conf"  # which it only ever raises


def settings_by_file(config: Mapping[str, Any]) -> dict[str, list[Any]]:
    fields = {
        CPUS: ["cpuManagerPolicy", "cpuManagerPolicyOptions", "reservedSystemCPUs"],
        MEMORY: ["memoryManagerPolicy", "reservedMemory"],
        SHUTDOWN_DELAY: ["shutdownGracePeriod", "shutdownGracePeriodByPodPriority"],
    }
    found = {path: [config.get(name) for name in names] for path, names in fields.items()}
    if config.get("cpuManagerPolicy") == "static":
        found[CPUS] += [config.get(name, {}).get("cpu") for name in ("kubeReserved", "systemReserved")]
    return found


def clear_outdated(config: Mapping[str, Any]) -> None:
    now = settings_by_file(config)
    before = json.loads(SAVED_UNDER.read_text()) if SAVED_UNDER.exists() else now
    if outdated := [path for path in now if before.get(path, now[path]) != now[path]]:
        attempt("systemctl", "stop", "kubelet")
        for path in outdated:
            Path(path).unlink(missing_ok=True)
        if SHUTDOWN_DELAY in outdated:
            run("systemctl", "try-reload-or-restart", "systemd-logind")
    write(SAVED_UNDER, json.dumps(now))
