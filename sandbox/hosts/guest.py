"""Writes the sandbox's files into a machine. They replace EC2's DHCP and datasource, and protect the host."""

import json
import uuid
from importlib.resources import files
from ipaddress import ip_network
from pathlib import Path

import yaml

from ..mirror.chroot import SUITE, write_files
from ..mirror.image import ARCHIVE_HOST
from ..world import Instance, Vpc
from . import addresses
from .view import VpcView

INIT = "usr/local/lib/sandbox/machine-init"
CONFINE_CONTAINERD = "usr/local/lib/sandbox/confine-containerd"
CONFINE_CONTAINER = "usr/local/lib/sandbox/confine-container"
RUNC_WRAPPER = "usr/local/lib/sandbox/bin/runc"
PROGRAMS = (INIT, CONFINE_CONTAINERD, CONFINE_CONTAINER, RUNC_WRAPPER)
SEED = "var/lib/cloud/seed/nocloud"
UNITS = "etc/systemd/system"
MASKED_UNITS = (
    # These would act on the host's kernel, clock or devices.
    "proc-sys-fs-binfmt_misc.automount",
    "proc-sys-fs-binfmt_misc.mount",
    "systemd-binfmt.service",
    "systemd-modules-load.service",
    "modprobe@.service",
    "systemd-timesyncd.service",
    "systemd-udevd.service",
    "systemd-udevd-control.socket",
    "systemd-udevd-kernel.socket",
    "systemd-udev-trigger.service",
    "systemd-journald-audit.socket",
    "systemd-pstore.service",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "dev-hugepages.mount",
    # The sandbox has configured the interface, and nobody logs in on the console.
    "systemd-networkd.service",
    "systemd-networkd.socket",
    "systemd-networkd-wait-online.service",
    "console-getty.service",
    "getty-static.service",
    # Housekeeping that would only get in a rehearsal's way.
    "apt-daily.timer",
    "apt-daily-upgrade.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "fstrim.timer",
    "ldconfig.service",
    "systemd-journal-catalog-update.service",
)
_ARCHIVES = {
    "primary": f"https://{ARCHIVE_HOST}/debian",
    "security": f"https://{ARCHIVE_HOST}/debian-security",
}
_CLOUD_CONFIG = {
    # With any other list, cloud-init may look for a metadata service at the link-local address.
    "datasource_list": ["NoCloud"],
    "network": {"config": "disabled"},
    # As on the AMI, cloud-init writes the archives that user data names, or these, to /etc/apt/mirrors.
    "apt": {"generate_mirrorlists": True},
    "system_info": {"package_mirrors": [{"arches": ["default"], "failsafe": _ARCHIVES}]},
    "ssh_genkeytypes": ["ed25519"],  # the AMI also makes an RSA key, which is slow
}
_SECURITY_SOURCE = {
    "Types": "deb",
    "URIs": "mirror+file:///etc/apt/mirrors/debian-security.list",
    "Suites": f"{SUITE}-security",
    "Components": "main",
    "Trusted": "yes",
}


def hostname(instance: Instance) -> str:
    return "ip-" + instance.interface.address.replace(".", "-")


def install(root: Path, instance: Instance, vpc: Vpc) -> None:
    """Write the sandbox's files into the empty upper folder of a machine's overlay."""
    _write(root, instance, _settings(instance, vpc) | _confinement())
    for program in PROGRAMS:
        (root / program).parent.mkdir(parents=True, exist_ok=True)
        (root / program).write_bytes((files(__package__) / "data" / Path(program).name).read_bytes())
        (root / program).chmod(0o755)
    for unit in MASKED_UNITS:
        (root / UNITS / unit).symlink_to("/dev/null")


def install_in_vm(root: Path, instance: Instance, view: VpcView) -> None:
    """Write the sandbox's files into a virtual machine's root disk. Its own kernel needs no protection."""
    interface = instance.interface
    subnet = view.subnets[interface.subnet_id]
    network = [
        _section("Match", f"MACAddress={interface.mac}"),
        _section(
            "Network",
            f"Address={interface.address}/{ip_network(subnet.cidr).prefixlen}",
            f"Gateway={addresses.gateway(subnet)}",
            "LinkLocalAddressing=no",
        ),
        _section("Route", f"Destination={addresses.LINK_LOCAL}", "Type=unreachable"),
    ]
    own = {
        "etc/systemd/network/10-sandbox.network": "".join(network),
        "etc/systemd/journald.conf.d/sandbox.conf": _section(
            "Journal", "ForwardToConsole=yes", "TTYPath=/dev/hvc0"
        ),
        # udev names a disk by its model and serial, and QEMU's model can't be set to EBS's.
        "etc/udev/rules.d/90-sandbox.rules": 'KERNEL=="nvme*n1", ATTRS{serial}=="vol*", '
        'SYMLINK+="disk/by-id/nvme-Amazon_Elastic_Block_Store_$attr{serial}"\n',
    }
    _write(root, instance, _settings(instance, view.vpc) | own)
    for target, unit in (
        ("multi-user", "systemd-networkd"),
        ("network-online", "systemd-networkd-wait-online"),
    ):
        link = root / UNITS / f"{target}.target.wants/{unit}.service"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"/usr/lib/systemd/system/{unit}.service")
    (root / UNITS / "serial-getty@.service").symlink_to("/dev/null")


def _write(root: Path, instance: Instance, texts: dict[str, str]) -> None:
    write_files(root, texts)
    (root / SEED / "user-data").write_bytes(instance.user_data)
    (root / "var/log/journal").mkdir(parents=True, exist_ok=True)


def proc_files(memory_mib: int, host_meminfo: str) -> dict[str, str]:
    """Return fixed contents for /proc/meminfo and /proc/swaps: the machine type's memory, and no swap."""
    figures = {line.split(":")[0]: 0 for line in host_meminfo.splitlines() if "Huge" not in line}
    figures |= dict.fromkeys(("MemTotal", "MemFree", "MemAvailable"), memory_mib * 1024)
    return {
        "meminfo": "".join(f"{name + ':':<16}{kib:>8} kB\n" for name, kib in figures.items()),
        "swaps": "Filename\tType\tSize\tUsed\tPriority\n",
    }


def _settings(instance: Instance, vpc: Vpc) -> dict[str, str]:
    identity = {
        "instance-id": instance.id,
        "local-hostname": hostname(instance),
        "public-keys": [instance.public_key] if instance.public_key else [],
    }
    return {
        "etc/hostname": hostname(instance) + "\n",
        "etc/machine-id": uuid.uuid4().hex + "\n",
        f"{SEED}/meta-data": json.dumps(identity),
        # ds-identify reads the list of datasources only if it is on one line.
        "etc/cloud/cloud.cfg.d/99_machine.cfg": yaml.safe_dump(_CLOUD_CONFIG, default_flow_style=None),
        "etc/apt/mirrors/debian-security.list": _ARCHIVES["security"] + "\n",
        "etc/apt/sources.list.d/security.sources": "".join(
            f"{k}: {v}\n" for k, v in _SECURITY_SOURCE.items()
        ),
        "etc/systemd/resolved.conf.d/vpc.conf": _section(
            "Resolve",
            f"DNS={addresses.resolver(vpc)}",
            f"Domains={instance.private_dns_name.partition('.')[2]}",
            "FallbackDNS=",
            "LLMNR=no",
            "MulticastDNS=no",
        ),
        "etc/systemd/system.conf.d/sandbox.conf": _section(
            "Manager", f"DefaultEnvironment=AWS_EC2_METADATA_SERVICE_ENDPOINT={addresses.METADATA_URL}"
        ),
    }


def _confinement() -> dict[str, str]:
    confined = "/run/containerd-confined.toml"
    path = f"/{Path(RUNC_WRAPPER).parent}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
    return {
        "etc/systemd/journald.conf.d/sandbox.conf": _section("Journal", "ReadKMsg=no", "Audit="),
        f"{UNITS}/containerd.service.d/zz-sandbox.conf": _section(
            "Service",
            f"ExecStartPre=/{CONFINE_CONTAINERD} {confined}",
            "ExecStart=",
            f"ExecStart=/usr/bin/env PATH={path} containerd --config {confined}",
            "SyslogIdentifier=containerd",
        ),
    }


def _section(name: str, *settings: str) -> str:
    return "\n".join([f"[{name}]", *settings, ""])
