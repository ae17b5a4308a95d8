"""Builds a Kubernetes release's downloads and container images from conda-forge's binaries."""

from pathlib import Path

from .. import progress, toolchain
from . import debian, store
from .oci import Layer, write_image

DOWNLOADS = ("kubelet", "kubeadm", "kubectl")
IMAGES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")

_REVISION = 1
_PACKAGES = ("kubernetes-server", "kubernetes-node", "kubernetes-client")


def programs(version: str) -> dict[str, Path]:
    folders = [toolchain.package(name, version) / "bin" for name in _PACKAGES]
    return {path.name: path for folder in folders for path in folder.iterdir()}


def folder(version: str) -> Path:
    """Return the release's folder. It has the images, and in `bin` each download with its checksum file."""
    recipe = [_REVISION, debian.folder().name, version]
    return store.built(f"kubernetes-{version}", recipe, lambda output, _scratch: _build(output, version))


def _build(output: Path, version: str) -> None:
    found = programs(version)
    bundles = debian.folder()
    with progress.step(f"Building the images of Kubernetes {version}"):
        (output / "bin").mkdir()
        for name in DOWNLOADS:
            (output / "bin" / name).hardlink_to(found[name])
            (output / "bin" / f"{name}.sha256").write_text(store.sha256(found[name]))
        for name in IMAGES:
            base = ["libc", "netfilter"] if name == "kube-proxy" else ["libc"]
            layers = [Layer.of_tree(bundles / bundle) for bundle in base]
            layers.append(Layer({f"usr/local/bin/{name}": found[name]}, folder_modes={"tmp": 0o1777}))
            write_image(output, f"registry.k8s.io/{name}", layers)
