"""Runs the steps of an import in order, and formats the stack file and the report."""

import re
from dataclasses import dataclass
from typing import Any

from ..render.documents import to_yaml
from ..spec.findings import ConfigError
from ..spec.loading.parse import keys_of
from ..spec.models.cluster import ClusterSpec
from ..spec.readers.names import partition
from ..spec.tables import table
from .api import carry_api, carry_shell
from .cautions import drop_credentials, note_old_cluster
from .cluster_programs import carry_programs
from .components import carry_components
from .documents import parse
from .draft import Draft
from .etcd import carry_etcd
from .groups import carry_control_plane, carry_node_groups
from .iam import carry_iam
from .ledger import Kind, Location, Note
from .leftovers import list_leftovers
from .manifest import Manifest, manifest_of
from .network import Layout, carry_network
from .node_settings import carry_containerd, carry_proxy
from .repair import config_of, repair
from .security import carry_security
from .software import carry_addons, carry_mirrors, carry_version


@dataclass(frozen=True)
class Imported:
    config: dict[str, Any]
    notes: list[Note]

    def stack_file(self) -> str:
        return f"# Imported from the manifests of a kOps cluster.\n{to_yaml({'config': self.config})}"

    def report(self) -> str:
        """Return the notes under their headings, with one line for all fields that have the same reason."""
        lines = []
        for kind in Kind:
            paths: dict[str, list[str]] = {}
            for note in self.notes:
                if note.kind == kind:
                    paths.setdefault(note.reason, []).append(note.path)
            lines += [f"{kind}:"] if paths else []
            lines += [f"  {', '.join(each)}: {reason}" for reason, each in paths.items()]
        return "\n".join(lines)


def _with_arns_moved(value: Any, place: Location, layout: Layout, draft: Draft) -> Any:
    if isinstance(value, dict):
        return {key: _with_arns_moved(item, (*place, key), layout, draft) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_arns_moved(item, (*place, index), layout, draft) for index, item in enumerate(value)]
    if isinstance(value, str) and (arn := re.fullmatch(r"arn:aws[a-z-]*:([\w-]+):([^:]*):(.*)", value)):
        region = layout.region if arn[2] == layout.old_region else arn[2]
        moved = f"arn:{partition(layout.region)}:{arn[1]}:{region}:{arn[3]}"
        for source in draft.sources(place) if moved != value else []:
            source.note(f"the stack is in {layout.region}, so the ARN is {moved}")
        return moved
    return value


def _move_to_region(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    draft.settings = _with_arns_moved(draft.settings, (), layout, draft)
    if layout.region != layout.old_region:
        manifest.spec["subnets"].note(
            f"zones and ARNs moved from {layout.old_region} to {layout.region}; "
            "any VPC, subnet, key or certificate that the stack names must exist there"
        )


def _carry_identity(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    name = manifest.cluster["metadata"]["name"]
    if layout.region not in table("regions"):
        manifest.spec["subnets"].note(
            f"if {layout.region} is made up, pass --region with a real one", Kind.CHECK
        )
    draft.put("region", layout.region)
    draft.put("clusterName", manifest.name, name)
    name.note(
        "kOps and AWS's controllers find a cluster's resources by its name; "
        "change clusterName if the old cluster is in the same account and region",
        Kind.CHECK,
    )
    draft.copy_map("tags", manifest.spec["cloudLabels"])


def _carry(manifest: Manifest, layout: Layout, plugin: str | None) -> Draft:
    draft = Draft()
    _carry_identity(manifest, layout, draft)
    carry_version(manifest, draft)
    carry_network(manifest, layout, plugin, draft)
    carry_api(manifest, layout, draft)
    carry_shell(manifest, draft)
    carry_security(manifest, draft)
    carry_components(manifest, draft)
    carry_control_plane(manifest, layout, draft)
    carry_etcd(manifest, layout, draft)
    carry_node_groups(manifest, layout, draft)
    carry_iam(manifest, draft)
    carry_addons(manifest, draft)
    carry_programs(manifest, draft)
    carry_mirrors(manifest, draft)
    carry_containerd(manifest.spec["containerd"], (), draft)
    carry_proxy(manifest, draft)
    drop_credentials(manifest, draft)
    _move_to_region(manifest, layout, draft)
    draft.settings = {key: draft.settings[key] for key in keys_of(ClusterSpec) if key in draft.settings}
    return draft


def convert(source: bytes, region: str | None = None, plugin: str | None = None) -> Imported:
    """Convert kOps manifests to a stack that passes `keelson check`, with notes on what was not kept.

    Raises ConfigError if the manifests can't be read, or no valid stack can be made of them.
    """
    manifest = manifest_of(parse(source))
    ledger = manifest.ledger
    draft = _carry(manifest, Layout(manifest, region), plugin)
    if ledger.errors:
        raise ConfigError(ledger.errors)
    list_leftovers(manifest)
    warnings = repair(draft, ledger, keep_plugin=plugin is not None)
    note_old_cluster(manifest, draft)
    subnets = (draft.get("network.subnets") or {}).values()
    if draft.get("network.vpcId") and not all("id" in subnet for subnet in subnets):
        reason = (
            "kOps's subnets hold these ranges while its cluster lives; choose free ones in network.subnets"
        )
        manifest.spec["subnets"].note(reason, Kind.CHECK)
    notes = [*ledger.notes, *(Note(Kind.CHECK, f"the stack's {one.path}", one.message) for one in warnings)]
    return Imported(config_of(draft), notes)
