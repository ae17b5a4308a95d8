"""Works out which groups a change rolls, and why, by the same revision hash that the rolls compare."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..protocol.revisions import launch_part
from ..render import difference
from ..render.difference import Cause, Difference
from ..render.limits import sketched_names
from ..render.revision import offline_revision
from ..render.roll_order import role_order
from ..render.user_data import files_of
from ..spec.models.cluster import ClusterSpec
from ..spec.models.effects import Action
from ..spec.topology import Group, control_plane, node_groups
from .settings import Change, reverted

Finder = Callable[[ClusterSpec], Group]

_NO_CLUSTER = (LookupError, ValueError, TypeError, AssertionError)  # half a change may not be one


@dataclass(frozen=True)
class Roll:
    group: str  # as `keelson render --group` takes it
    reasons: list[str]  # the settings that reach the group, first those that replace it
    machines: list[str]  # the auto-scaling groups whose machines it reaches


@dataclass(frozen=True)
class ChangeInPlace(Roll):
    effect: str  # restart, drain and restart, or reboot
    causes: list[str]  # those of the reasons that call for it
    may_drain: bool  # a node is drained first if its pods would no longer fit
    stops_servers: bool  # etcd or the API server restarts


def rolls(old: ClusterSpec, new: ClusterSpec, changes: list[Change]) -> list[Roll]:
    """Return the rolls that these changes cause, in the order in which they happen."""
    # A node group's settings reach its own machines only. That keeps the cost linear in the groups.
    by_group: dict[str | None, list[Change]] = defaultdict(list)
    for change in changes:
        by_group[change.steps[1] if change.steps[0] == "nodeGroups" else None].append(change)
    return [*_control_plane_rolls(old, new, by_group[None]), *_node_rolls(old, new, by_group)]


def _control_plane_rolls(old: ClusterSpec, new: ClusterSpec, changes: list[Change]) -> Iterator[Roll]:
    before = {group.name: group for group in control_plane(old)}
    staying = [group for group in control_plane(new) if group.name in before]
    gain_etcd = any(set(group.etcd) - set(before[group.name].etcd) for group in staying)
    for role in role_order(gain_etcd):
        # A pool's machines share every setting, so the first stands for them all.
        if pool := [group for group in staying if group.role is role]:
            path = f"{pool[0].path}."
            ordered = sorted(changes, key=lambda change: change.path.startswith(path))
            if reasons := _reasons(old, new, ordered, _named(pool[0].name)):
                found = _roll(old, new, reasons, _named(pool[0].name))
                yield replace(found, machines=[group.name for group in pool])


def _named(name: str) -> Finder:
    return lambda spec: {group.name: group for group in control_plane(spec)}[name]


def _node_rolls(
    old: ClusterSpec, new: ClusterSpec, by_group: dict[str | None, list[Change]]
) -> Iterator[Roll]:
    """Yield the node groups that roll. Groups with the same old and new settings are worked out once."""
    judged: dict[str, tuple[list[Change], Roll | None]] = {}
    for group in node_groups(new):
        key, candidates = group.pool, by_group[None] + by_group[group.pool]
        if key not in old.node_groups:
            continue
        likeness = old.node_groups[key].model_dump_json() + group.machine.model_dump_json()
        if likeness not in judged:
            sides = _alone(old, key), _alone(new, key)
            reasons = _reasons(*sides, candidates, _only_node_group)
            judged[likeness] = candidates, _roll(*sides, reasons, _only_node_group) if reasons else None
        theirs, found = judged[likeness]
        if found:
            own = {one.path: other.path for one, other in zip(theirs, candidates, strict=True)}
            found = replace(found, group=key, machines=[group.name], reasons=[own[p] for p in found.reasons])
            yield (
                replace(found, causes=[own[p] for p in found.causes])
                if isinstance(found, ChangeInPlace)
                else found
            )


def _roll(old: ClusterSpec, new: ClusterSpec, reasons: list[Change], find: Finder) -> Roll:
    group, whole = find(new), _difference(old, new, find)

    def calls_for_it(change: Change) -> bool:
        try:
            return _difference(reverted(old, new, [change]), new, find).action is whole.action
        except _NO_CLUSTER:
            return True

    is_split = len(reasons) > 1 and old.updates.in_place and new.updates.in_place
    causes = [change.path for change in (list(filter(calls_for_it, reasons)) if is_split else []) or reasons]
    paths = [change.path for change in reasons]
    if whole.action is Action.REPLACE:
        return Roll(group.pool, causes + [path for path in paths if path not in causes], [group.name])
    may_drain = whole.takes_room and whole.action is Action.RESTART
    return ChangeInPlace(
        group.pool, paths, [group.name], whole.action, causes, may_drain, whole.stops_servers
    )


def _difference(old: ClusterSpec, new: ClusterSpec, find: Finder) -> Difference:
    if old.updates.in_place and new.updates.in_place:
        before, after = (_revision(spec, find(spec)) for spec in (old, new))
        if launch_part(before) == launch_part(after):
            return difference.between(
                *(files_of(spec, find(spec), sketched_names(spec)) for spec in (old, new))
            )
    return Difference((Cause("", Action.REPLACE),))


def _alone(spec: ClusterSpec, key: str) -> ClusterSpec:
    return spec.model_copy(update={"node_groups": {key: spec.node_groups[key]}})


def _only_node_group(spec: ClusterSpec) -> Group:
    return node_groups(spec)[0]


def _revision(spec: ClusterSpec, group: Group) -> str:
    return offline_revision(spec, group, sketched_names(spec))


def _reasons(old: ClusterSpec, new: ClusterSpec, candidates: list[Change], find: Finder) -> list[Change]:
    """Return a smallest set of the changes that gives the group its new revision.

    Changes are reverted by bisection, so that many irrelevant ones cost few renderings. Those stay reverted,
    so that settings which act only together are all found. Of two with the same effect, the later is named.
    """
    if not candidates:
        return []
    wanted = _revision(new, find(new))

    def gives_wanted(spec: ClusterSpec) -> bool:
        try:
            return _revision(spec, find(spec)) == wanted
        except _NO_CLUSTER:
            return False

    if gives_wanted(old):
        return []
    idle: list[Change] = []

    def needed(some: list[Change]) -> list[Change]:
        if len(idle) + len(some) < len(candidates) and gives_wanted(reverted(old, new, idle + some)):
            idle.extend(some)
            return []
        half = len(some) // 2
        return needed(some[:half]) + needed(some[half:]) if half else some

    # A change may have been needed only to make up for one that has since been taken back.
    reasons = candidates
    while len(fewer := needed(reasons)) < len(reasons):
        reasons = fewer
    return reasons
