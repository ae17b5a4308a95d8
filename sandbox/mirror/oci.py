"""Writes container images as a registry serves them: `blobs/<digest>`, and `images/<repository>`."""

import json
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from . import store

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"

_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"  # uncompressed, so unpacking is only a copy
_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Layer:
    """The contents of one image layer. Each key is a path in the image, with no leading slash."""

    files: Mapping[str, Path] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    folder_modes: Mapping[str, int] = field(default_factory=dict)
    capabilities: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def of_tree(cls, root: Path) -> "Layer":
        return cls({str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()})


def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Drop a tar entry's build-specific fields, so that equal layers get one digest and are pulled once."""
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def write_image(output: Path, repository: str, layers: Sequence[Layer], **config: object) -> None:
    """Write an image's blobs and manifest.

    `config` takes OCI's own field names, such as Entrypoint and User.
    """
    draft = output / "blobs" / "draft"
    draft.parent.mkdir(exist_ok=True)
    descriptors = []
    for layer in layers:
        _write_layer(layer, draft)
        descriptors.append(_keep(draft, _LAYER_TYPE))
    image = {
        "architecture": store.architecture(),
        "os": "linux",
        "config": {"Env": [_PATH], "WorkingDir": "/", **config},
        "rootfs": {"type": "layers", "diff_ids": [descriptor["digest"] for descriptor in descriptors]},
    }
    draft.write_text(json.dumps(image))
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": _keep(draft, _CONFIG_TYPE),
        "layers": descriptors,
    }
    path = output / "images" / repository
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(manifest))


def _keep(draft: Path, media_type: str) -> dict[str, object]:
    digest = f"sha256:{store.sha256(draft)}"
    blob = draft.rename(draft.with_name(digest))
    return {"mediaType": media_type, "digest": digest, "size": blob.stat().st_size}


def _write_layer(layer: Layer, target: Path) -> None:
    parents = {str(parent) for name in (*layer.files, *layer.links) for parent in PurePosixPath(name).parents}
    with tarfile.open(target, "w", format=tarfile.PAX_FORMAT, dereference=True) as tar:
        for name in sorted({*parents, *layer.folder_modes} - {"."}):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, layer.folder_modes.get(name, 0o755)
            tar.addfile(entry)
        for name, source in sorted(layer.files.items()):
            entry = owned_by_root(tar.gettarinfo(source, name))
            if name in layer.capabilities:
                value = layer.capabilities[name].decode(errors="surrogateescape")
                entry.pax_headers = {"SCHILY.xattr.security.capability": value}
            with source.open("rb") as file:
                tar.addfile(entry, file)
        for name, destination in sorted(layer.links.items()):
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = tarfile.SYMTYPE, destination, 0o777
            tar.addfile(entry)
