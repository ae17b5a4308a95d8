"""Imports what kOps sets up on a machine beside the kubelet: containerd, registries, a proxy and volumes."""

from ..spec.readers.containerd_fields import FOR_NEW_PODS, ON_RESTART
from .draft import Draft
from .ledger import Field, Kind, Location
from .manifest import Manifest


def carry_containerd(settings: Field, target: Location, draft: Draft) -> None:
    for path, addition in settings["configAdditions"].entries().items():
        if (key := path.rpartition(".")[2]) in ON_RESTART | FOR_NEW_PODS:
            draft.copy((*target, "containerd", key), addition)
        else:
            addition.omit("has no setting; write it to a file in /etc/containerd/conf.d by cloudConfig")
    if settings["nvidiaGPU"]["enabled"].boolean():
        settings["nvidiaGPU"].omit("Keelson installs no GPU driver; see GPUs in docs/nodes.md", Kind.CHECK)
    else:
        settings["nvidiaGPU"].needs_no_setting("is off")
    if not target:
        _carry_runtime(settings, draft)


def _carry_runtime(settings: Field, draft: Draft) -> None:
    if settings["version"].text().startswith("2."):
        draft.copy("containerdVersion", settings["version"])
    for registry, mirrors in settings["registryMirrors"].entries().items():
        for mirror in mirrors.each():
            name = "_default" if registry == "*" else registry
            draft.add(("registries", name, "host"), {"url": mirror.text()}, mirror)


def carry_proxy(manifest: Manifest, draft: Draft) -> None:
    proxy = manifest.spec["egressProxy"]
    host, port = proxy["httpProxy"]["host"], proxy["httpProxy"]["port"]
    if not host.text():
        return
    url = host.text() if "://" in host.text() else f"http://{host.text()}"
    draft.put("egressProxy.url", f"{url}:{port.text()}" if port else url, host, port)
    for name in filter(None, map(str.strip, proxy["excludes"].text().split(","))):
        draft.add("egressProxy.noProxy", name, proxy["excludes"])


def carry_volumes(spec: Field, target: Location, draft: Draft) -> None:
    mounts = {mount["device"].text(): mount for mount in spec["volumeMounts"].each()}
    for volume in spec["volumes"].each():
        device = volume["device"].text()
        if not (mount := mounts.get(device)):
            volume.omit("has no entry in volumeMounts, and Keelson mounts each of a group's volumes")
            continue
        place = (*target, "volumes", device.rpartition("/")[2])
        draft.put((*place, "path"), mount["path"].text(), mount["path"], mount["device"], volume["device"])
        for key in ("size", "type", "iops", "throughput"):
            draft.copy((*place, key), volume[key])
        if volume["encrypted"].boolean():
            volume["encrypted"].needs_no_setting("volumes are always encrypted")
        if volume["deleteOnTermination"].boolean(True):
            volume["deleteOnTermination"].use()
        else:
            volume["deleteOnTermination"].omit("a group's volumes are deleted with their machine", Kind.CHECK)
        if mount["filesystem"].text() != "ext4":
            mount["filesystem"].omit("the volume has ext4", Kind.CHANGED)
        mount["filesystem"].use()
