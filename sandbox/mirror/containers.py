"""Builds the container images that are served under any tag: pause, CoreDNS and busybox."""

import struct
from pathlib import Path

from .. import progress, toolchain
from . import debian, store
from .oci import Layer, write_image

COREDNS_VERSION = "1.8.4"  # the newest on conda-forge

PAUSE = "registry.k8s.io/pause"
COREDNS = "registry.k8s.io/coredns/coredns"
BUSYBOXES = ("docker.io/library/busybox", "registry.k8s.io/e2e-test-images/busybox")
PLAYED_BY = {PAUSE: "Debian's catatonit", COREDNS: f"CoreDNS {COREDNS_VERSION}"} | dict.fromkeys(
    BUSYBOXES, "Debian's busybox"
)

_REVISION = 2
# A user other than root keeps a pod's added capability only if the program's file has it too.
# The kernel's vfs_cap_data: revision 2 with the effective flag, and CAP_NET_BIND_SERVICE permitted.
_BIND_LOW_PORTS = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
_ACCOUNTS = {
    "passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    "group": "root:x:0:\nnobody:x:65534:\n",
}


def coredns() -> Path:
    return toolchain.package("coredns", COREDNS_VERSION) / "bin" / "coredns"


def folder() -> Path:
    return store.built("containers", [_REVISION, debian.folder().name, COREDNS_VERSION], _build)


def _build(output: Path, scratch: Path) -> None:
    bundles = debian.folder()
    dns = Layer({"coredns": coredns()}, capabilities={"coredns": _BIND_LOW_PORTS})
    with progress.step("Building the pause, CoreDNS and busybox images"):
        # With -P, catatonit starts nothing, reaps orphans, and ends on SIGTERM.
        pause = Layer({"pause": bundles / "pause/usr/bin/catatonit"})
        write_image(output, PAUSE, [pause], Entrypoint=["/pause", "-P"], User="65535:65535")
        libc = Layer.of_tree(bundles / "libc")
        write_image(output, COREDNS, [libc, dns], Entrypoint=["/coredns"], User="65532:65532")
        for name in BUSYBOXES:
            write_image(output, name, [_busybox(bundles, scratch)], Cmd=["sh"])


def _busybox(bundles: Path, scratch: Path) -> Layer:
    files = {"bin/busybox": bundles / "busybox/usr/bin/busybox"}
    for name, text in _ACCOUNTS.items():
        (scratch / name).write_text(text)
        files[f"etc/{name}"] = scratch / name
    applets = set((bundles / "applets").read_text().split()) - {"busybox"}
    links = {f"bin/{applet}": "busybox" for applet in applets} | {"usr/bin/env": "/bin/busybox"}
    return Layer(files, links, {"tmp": 0o1777, "root": 0o700, "var": 0o755, "var/www": 0o755})
