"""Configures and starts containerd: Debian's package, or the release that `containerdVersion` names."""

from pathlib import Path

from ...protocol import containerd
from ...protocol.errors import PermanentFailure
from ...protocol.systemd import command_line, environment, unit_file
from ..machine import Machine
from ..services import Service
from ..software import registries
from ..system import BIN, UNITS, install_service, run, write

DEBIAN_CNI_BIN = Path("/usr/lib/cni")
# Containers inherit it. Debian's unit gives them a billion, and some programs visit or allocate each one.
OPEN_FILES = 1_048_576


def start(machine: Machine) -> None:
    node = machine.node
    _link_cni_plugins()
    _install_unit(node.containerd_version is not None, machine.settings.proxy)
    registries.write_hosts(machine)
    logins = registries.logins(machine)
    drop_ins = {str(file): file.read_text() for file in Path(containerd.DROP_IN_FOLDER).glob("*.toml")}
    try:
        config = containerd.config(
            node.containerd_version, node.pause_image, drop_ins, node.containerd, logins
        )
    except containerd.BadDropIn as error:
        raise PermanentFailure(str(error)) from None
    write(Path(containerd.CONFIG_FILE), text := containerd.to_toml(config))
    Service("containerd", [text, node.containerd_version, OPEN_FILES]).start()


def _link_cni_plugins() -> None:
    folder = Path(containerd.CNI_BIN)
    folder.mkdir(parents=True, exist_ok=True)
    for plugin in DEBIAN_CNI_BIN.iterdir():
        if not (folder / plugin.name).exists():
            (folder / plugin.name).symlink_to(plugin)


def _install_unit(is_release: bool, proxy: dict[str, str]) -> None:
    limit = unit_file({"Service": {"LimitNOFILE": str(OPEN_FILES), "Environment": environment(proxy)}})
    write(UNITS / "containerd.service.d/10-keelson.conf", limit, 0o644)
    if is_release:
        install_service(
            "containerd",
            command_line(BIN / "containerd"),
            ExecStartPre="-/sbin/modprobe overlay",
            Type="notify",
            Delegate="yes",
            KillMode="process",  # so that containers outlive a restart
            TasksMax="infinity",
            LimitNPROC="infinity",
            LimitCORE="infinity",
            OOMScoreAdjust="-999",
        )
    # A reload is slow, and only needed if the image or the stack has had the unit loaded.
    if run("systemctl", "show", "--value", "--property=NeedDaemonReload", "containerd").strip() == "yes":
        run("systemctl", "daemon-reload")
