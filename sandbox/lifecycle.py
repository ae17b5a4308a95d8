"""Starts and stops a sandbox, which is two processes: the daemon, and the monitor that watches over it.

With machines, the daemon lives in pid and mount namespaces of its own. However it ends, its machines,
mounts and network namespaces end with it.
"""

import fcntl
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from . import host_log, owner, progress, registry, teardown
from .daemon_files import LOG_FILE, PID_FILE, Running, daemon_pid, running
from .errors import SandboxError
from .hosts import capacity, cgroups
from .hosts.system import can_boot_machines, search_path, wait_until
from .paths import cache_dir, sandbox_name, state_dir

__all__ = ["PID_FILE", "Running", "daemon_pid", "running", "start", "stop", "stop_all"]

START_SECONDS = 120


def start(
    vpn: bool = False,
    mirror: str | None = None,
    harsh_seed: int | None = None,
    virtualization: str | None = None,
) -> Running:
    """Start the sandbox, unless it is running. `virtualization`, kvm or emulated, asks for QEMU."""
    if mirror is not None and not re.fullmatch(r"([a-z0-9][a-z0-9-]*\.)+[a-z][a-z0-9-]*", mirror):
        raise SandboxError(
            f"--mirror: {mirror!r} is not a host name. Give one in lower case, with no scheme, port or path, "
            "such as mirror.example.com."
        )
    owner.check()
    machines = can_boot_machines()
    if virtualization and not (machines and Path("/dev/net/tun").exists()):
        raise SandboxError("--machines vm needs Linux, root and /dev/net/tun (`modprobe tun`).")
    with _exclusive():
        if current := running():
            _require_settings(current, vpn, mirror, harsh_seed, virtualization)
            return current
        teardown.remove_everything()
        if machines:
            capacity.refuse_state_in_memory()
            _fetch_machine_tools(bool(virtualization))
        try:
            with progress.step("Starting the sandbox"):
                return _launch(machines, vpn, mirror, harsh_seed, virtualization)
        except BaseException:
            teardown.remove_everything()
            raise


def stop() -> None:
    """Power off the machines and remove the sandbox, or remove whatever a crash left of it."""
    with _exclusive():
        teardown.remove_everything()


def stop_all() -> int:
    """Stop every sandbox in the registry, and return their number. One failure doesn't spare the others."""
    folders, failures = registry.state_folders(), []
    for folder in folders:
        try:
            with _state_folder(folder), progress.step(f"Stopping the sandbox in {folder}"):
                stop()
        except SandboxError as error:
            failures.append(f"{folder}: {error}")
    if failures:
        raise SandboxError("\n".join(["Not every sandbox could be removed.", *failures]))
    return len(folders)


def clean_up_after_crash() -> bool:
    """If the daemon is gone, free what it held on the host and return True. Its log stays until `stop`."""
    with _exclusive():
        if has_crashed := daemon_pid() is None:
            host_log.note("the daemon ended without being stopped")
            teardown.release_host()
        return has_crashed


def _require_settings(
    current: Running, vpn: bool, mirror: str | None, harsh_seed: int | None, virtualization: str | None
) -> None:
    advice = "Run `keelson-sandbox stop` first, which discards its account."
    if vpn and not current.vpn:
        raise SandboxError(f"The sandbox is running without a VPN. {advice}")
    if mirror and mirror != current.mirror:
        raise SandboxError(f"The sandbox is running without the mirror {mirror}. {advice}")
    if harsh_seed not in (None, current.harsh_seed):
        raise SandboxError(f"The sandbox is running without --harsh --seed {harsh_seed}. {advice}")
    if virtualization not in (None, current.virtualization):
        raise SandboxError(f"The sandbox is running with another kind of machine. {advice}")


@contextmanager
def _exclusive() -> Iterator[None]:
    """Keep other processes from starting or stopping this sandbox meanwhile."""
    locks = cache_dir() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / sandbox_name()).open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _state_folder(folder: Path) -> Iterator[None]:
    """Make this process act on the sandbox in `folder` meanwhile."""
    before = os.environ.get("KEELSON_SANDBOX_STATE", "")
    os.environ["KEELSON_SANDBOX_STATE"] = str(folder)
    try:
        yield
    finally:
        os.environ["KEELSON_SANDBOX_STATE"] = before


def _fetch_machine_tools(for_vms: bool) -> None:
    # These are slow to import, and only `start` needs them.
    from . import mirror, toolchain
    from .mirror import vm

    toolchain.runc()
    mirror.prepare()
    if for_vms:
        vm.folder()


def _launch(
    machines: bool, vpn: bool, mirror: str | None, harsh_seed: int | None, virtualization: str | None
) -> Running:
    state = state_dir()
    state.mkdir(parents=True, mode=0o700)
    (state / PID_FILE).touch()
    registry.add()
    # The monitor comes first, so that it cleans up should this process be killed from here on.
    with (registry.entry() / "monitor.log").open("w") as log:
        monitor = [*_python("monitor"), *(["--machines"] if machines else [])]
        _spawn(monitor, registry.entry() / teardown.MONITOR_PID_FILE, log)
    command = _python("daemon")
    command += ["--vpn"] if vpn else []
    command += ["--mirror", mirror] if mirror else []
    command += [] if harsh_seed is None else [f"--harsh-seed={harsh_seed}"]
    command += [f"--virtualization={virtualization}"] if virtualization else []
    groups = []
    if machines:
        # Measured here, since the daemon's pid namespace has a pid_max of its own.
        share = capacity.host_share()
        command += ["--machines", f"--memory={share.memory}", f"--tasks={share.tasks}"]
        command = ["unshare", "--pid", "--kill-child", "--mount-proc", *command]
        groups = cgroups.create(share)
    with (state / LOG_FILE).open("w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)  # the daemon's children inherit it, so it is free once all have ended
        daemon = _spawn(command, state / PID_FILE, log, groups)
    wait_until(lambda: daemon.poll() is not None or bool(running()), "the sandbox to start", START_SECONDS)
    if started := running():
        return started
    last_lines = (state / LOG_FILE).read_text(errors="replace").splitlines()[-20:]
    raise SandboxError("\n".join(["The sandbox failed to start:", *last_lines]))


def _python(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", f"{__package__}.{module}"]


def _spawn(
    command: list[str], pid_path: Path, log: IO[str], groups: Sequence[Path] = ()
) -> "subprocess.Popen[bytes]":
    """Start a background process in the given cgroups. It holds the lock on its pid file until it ends."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "KEELSON_SANDBOX_CACHE": str(cache_dir()),
        "KEELSON_SANDBOX_STATE": str(state_dir()),
        "PATH": search_path(),
    }
    with pid_path.open("w") as pid_file:

        def prepare_child() -> None:
            os.write(pid_file.fileno(), str(os.getpid()).encode())
            fcntl.lockf(pid_file, fcntl.LOCK_EX)
            cgroups.join(groups)

        return subprocess.Popen(
            command,
            cwd="/",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[pid_file.fileno()],
            preexec_fn=prepare_child,
            start_new_session=True,
        )
