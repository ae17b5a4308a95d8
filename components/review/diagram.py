"""Draws the cluster's topology in Mermaid, marking what a change adds, alters and removes."""

import re
from collections import Counter
from dataclasses import dataclass, field

from ..spec.models.cluster import ClusterSpec
from ..spec.topology import API_ROLES, control_plane, etcd_clusters, etcd_hosts, node_groups
from .text import counted

MOST_NODE_GROUPS = 12
_STYLES = {
    "added": "stroke:#2da44e,stroke-width:3px",
    "changed": "stroke:#bf8700,stroke-width:3px",
    "removed": "stroke:#cf222e,stroke-width:3px,stroke-dasharray:5",
}
_ENTRY, _API = "entry", "Kubernetes API"


@dataclass
class _Topology:
    boxes: dict[str, list[str]] = field(default_factory=dict)  # the lines of each, by its config path
    arrows: list[tuple[str, str]] = field(default_factory=list)


def _topology(spec: ClusterSpec | None) -> _Topology:
    if spec is None:
        return _Topology()
    balancer, machines = spec.api.load_balancer, control_plane(spec)
    way_in = "no load balancer" if balancer == "none" else f"{balancer} load balancer"
    found = _Topology({_ENTRY: [way_in], _API: [_API]}, [(_ENTRY, _API)])
    sizes = Counter(group.path for group in machines)
    servers = list({group.path: None for group in machines if group.role in API_ROLES})
    for path in servers:
        found.boxes[path] = [path, counted(sizes[path], "machine")]
        found.arrows.append((_API, path))
    for name, cluster in etcd_clusters(spec).items():
        place = "on the masters" if cluster.placement == "masters" else "on dedicated hosts"
        found.boxes[f"etcd.{name}"] = [
            f"etcd {name}",
            f"{counted(len(etcd_hosts(spec, name)), 'member')} {place}",
        ]
        found.arrows += [(path, f"etcd.{name}") for path in servers]
    for group in node_groups(spec):
        least = "" if group.min_size == group.max_size else f"{group.min_size} to "
        found.boxes[group.path] = [group.pool, least + counted(group.max_size, "node")]
        found.arrows.append((group.path, _API))
    return found


def diagram(old: ClusterSpec | None, new: ClusterSpec) -> str | None:
    """Return the Mermaid source, or None if nothing but the size of node groups changes."""
    before, after = _topology(old), _topology(new)
    states = {key: _state(before.boxes.get(key), after.boxes.get(key)) for key in after.boxes | before.boxes}
    workers = [key for key in states if key.startswith("nodeGroups.")]
    resized = {key for key in workers if states[key] == "changed"}
    if not any(state for key, state in states.items() if key not in resized):
        return None
    hidden = set(sorted(workers, key=lambda key: not states[key])[MOST_NODE_GROUPS:])
    ids = {key: f"n{index}" for index, key in enumerate(key for key in states if key not in hidden)}
    lines = ["flowchart LR"]
    for key, name in ids.items():
        label, state = [*(after.boxes.get(key) or before.boxes[key])], states[key] if old else None
        if state:
            label.append(f"was: {before.boxes[key][-1]}" if state == "changed" else state)
        lines.append(f'  {name}["{"<br>".join(map(_escaped, label))}"]' + (f":::{state}" if state else ""))
    if hidden:
        lines.append(f'  more["{counted(len(hidden), "more node group")}"] --> {ids[_API]}')
    current = set(after.arrows)
    for start, end in dict.fromkeys(after.arrows + before.arrows):
        if start in ids:
            lines.append(f"  {ids[start]} {'-->' if (start, end) in current else '-.->'} {ids[end]}")
    if old:
        lines += [
            f"  classDef {state} {style}" for state, style in _STYLES.items() if state in states.values()
        ]
    return "\n".join(lines)


def _state(before: list[str] | None, after: list[str] | None) -> str | None:
    if before == after:
        return None
    return "added" if before is None else "removed" if after is None else "changed"


def _escaped(text: str) -> str:
    """Escape a label. Mermaid reads it as Markdown, where an underscore is plain text only inside a word."""
    risky = r"[^A-Za-z0-9 .,:_-]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
    return re.sub(risky, lambda found: f"#{ord(found[0])};", text[:80])
