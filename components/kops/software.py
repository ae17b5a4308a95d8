"""Imports the Kubernetes version, add-ons and mirrors."""

import re

from ..spec.findings import shown
from ..spec.tables import table
from .draft import Draft
from .ledger import Kind
from .manifest import Manifest


def carry_version(manifest: Manifest, draft: Draft) -> None:
    field = manifest.spec["kubernetesVersion"]
    # kOps also takes the URL of a build.
    parts = re.search(r"(?:^|/)v?1\.([0-9]{1,3})(?:\.([0-9]{1,3}))?(?:$|[-+/])", field.text().strip())
    if not parts:
        field.refuse(f"must be a version such as 1.34.3, not {shown(field.value)}")
        return
    patches = {int(minor): patch for minor, patch in table("patches").items()}
    minor = min(patches, key=lambda known: abs(known - int(parts[1])))
    is_known = minor == int(parts[1])
    version = f"1.{minor}.{int(parts[2]) if is_known and parts[2] else patches[minor]}"
    draft.put("kubernetesVersion", version, field)
    if not is_known:
        field.note(
            f"Keelson doesn't build 1.{parts[1]}; the nearest is {version}. Check your workloads' APIs"
        )
    elif version != field.text().strip().removeprefix("v"):
        field.note(f"Keelson installs releases by their full number; {version} takes its place")


def carry_addons(manifest: Manifest, draft: Draft) -> None:
    spec = manifest.spec
    # kOps installs these two on AWS without being asked.
    draft.put("addons.cloudController.enabled", True, spec["cloudControllerManager"])
    for name, field, default in (
        ("ebsCsi", spec["cloudConfig"]["awsEBSCSIDriver"]["enabled"], True),
        ("clusterAutoscaler", spec["clusterAutoscaler"]["enabled"], False),
        ("metricsServer", spec["metricsServer"]["enabled"], False),
    ):
        field.use()
        if field.boolean(default):
            draft.put(("addons", name, "enabled"), True, field)
    if (handler := spec["nodeTerminationHandler"]["enabled"]).boolean():
        handler.needs_no_setting("each node drains itself on an interruption notice or a scale-in")


def carry_mirrors(manifest: Manifest, draft: Draft) -> None:
    assets = manifest.spec["assets"]
    draft.copy("mirrors.images", assets["containerProxy"])
    draft.copy("mirrors.images", assets["containerRegistry"])
    draft.copy("mirrors.files", assets["fileRepository"])
    for key, layout in (
        ("containerProxy", "it takes the place of each image's registry"),
        ("containerRegistry", "images keep their paths, which kOps flattens"),
        ("fileRepository", "files are fetched as <mirror>/HOST/PATH, unlike kOps's layout"),
    ):
        if assets[key].text():
            assets[key].note(f"{layout}; it must hold what `keelson downloads` lists", Kind.CHECK)
