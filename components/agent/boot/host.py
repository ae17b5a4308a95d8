"""Changes the defaults of Debian's image that don't suit a machine of a cluster."""

from pathlib import Path

from ..machine import Machine
from ..system import write

# It follows Debian's 20auto-upgrades, and a later file of the stack's overrides it.
NO_UPGRADES = Path("/etc/apt/apt.conf.d/21keelson")
# It hides the package's file of this name, which would cap the kubelet's shutdownGracePeriod at 30 s.
SHUTDOWN_CAP = Path("/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf")
SYSCTLS = Path("/proc/sys")
# All containers that run as one user share these, and a full node exhausts the kernel's 128 instances.
LEAST_LIMITS = {"fs/inotify/max_user_instances": 8192, "fs/inotify/max_user_watches": 524288}
# The kubelet sets these itself, unless protectKernelDefaults has it exit instead.
KUBELETS_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def stop_automatic_upgrades(machine: Machine) -> None:
    """Stop the daily upgrades, which would restart containerd on all machines with no drain and no canary."""
    jobs = ("Update-Package-Lists", "Unattended-Upgrade")
    write(NO_UPGRADES, "".join(f'APT::Periodic::{job} "0";\n' for job in jobs), 0o644)
    write(SHUTDOWN_CAP, "", 0o644)


def raise_limits(machine: Machine) -> None:
    for name, least in LEAST_LIMITS.items():
        if int((SYSCTLS / name).read_text()) < least:
            (SYSCTLS / name).write_text(str(least))


def set_kubelets_sysctls() -> None:
    for name, wanted in KUBELETS_SYSCTLS.items():
        if int((SYSCTLS / name).read_text()) != wanted:
            (SYSCTLS / name).write_text(str(wanted))
