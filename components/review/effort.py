"""Counts the machines that a change touches, and estimates how long that takes."""

import math
from collections import defaultdict
from dataclasses import dataclass

from ..spec.models.cluster import ClusterSpec
from ..spec.models.effects import Action
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import Group, Role, groups, pace
from .rolls import ChangeInPlace, Roll

# In minutes. Nothing has been timed on AWS, so these are the sandbox's, with room for EC2's own delays.
BOOT, DRAIN, HANDOVER, RESTART, SERVER_RESTART, PULUMI = 4, 1, 2, 0.5, 1.5, 1
ASSUMPTIONS = (
    f"a boot takes {BOOT} minutes, a drain {DRAIN}, a restart {RESTART} "
    f"and an API server's {SERVER_RESTART}, and no disruption budget holds a drain up"
)
ROTATION_STAGES = 3

Span = tuple[int, int]  # with each group at its minSize, and at its maxSize


@dataclass(frozen=True)
class Effort:
    replaced: Span = (0, 0)
    restarted: Span = (0, 0)
    added: Span = (0, 0)
    removed: Span = (0, 0)
    minutes: Span = (PULUMI, PULUMI)

    @property
    def counts(self) -> dict[str, Span]:
        found = {name: getattr(self, name) for name in ("replaced", "restarted", "added", "removed")}
        return {name: span for name, span in found.items() if span[1]}


def effort(old: ClusterSpec | None, new: ClusterSpec, rolls: list[Roll], named: int) -> Effort:
    """`named` is how many machines are replaced by their ids."""
    ends = [_at(old, new, rolls, named, is_full=choice) for choice in (False, True)]
    return Effort(*((min(pair), max(pair)) for pair in zip(*ends, strict=True)))


def _at(
    old: ClusterSpec | None, new: ClusterSpec, rolls: list[Roll], named: int, *, is_full: bool
) -> list[int]:
    before = {g.name: g.max_size if is_full else g.min_size for g in (groups(old) if old else [])}
    by_name = {name: roll for roll in rolls for name in roll.machines}
    is_rotated = old is not None and old.rotation != new.rotation
    reaches_workers = old is not None and _signing_keys(old) != _signing_keys(new)
    replaced, restarted, added, removed = named, 0, 0, 0
    minutes = PULUMI + named * (BOOT + DRAIN + 0.0)
    lanes: dict[int, list[float]] = defaultdict(list)
    for group in groups(new):
        had = before.pop(group.name, None)
        has = group.min_size if had is None else min(max(had, group.min_size), group.max_size)
        added, removed = added + max(has - (had or 0), 0), removed + max((had or 0) - has, 0)
        count, roll = min(had or 0, has), by_name.get(group.name)
        rotates = is_rotated and (reaches_workers or group.role is not Role.WORKER)
        is_replaced = roll is not None and not isinstance(roll, ChangeInPlace)
        replaced += count * is_replaced
        restarted += count * (not is_replaced and bool(roll or rotates))
        own = _minutes(group, count, roll) if roll and count else 0
        own += ROTATION_STAGES * _restarts(group, count, True) + DRAIN * reaches_workers if rotates else 0
        if isinstance(group.machine, NodeGroupSpec):
            lanes[group.machine.update_order].append(own + bool(own) * new.updates.canary_pause_seconds / 60)
        else:
            minutes += own + (BOOT if had is None and old else 0)  # members join one at a time
    minutes += sum(max(*some, sum(some) / new.updates.parallel_groups) for some in lanes.values())
    removed += sum(before.values())
    minutes += BOOT * bool(added) * (1 if old else 2) + (DRAIN + HANDOVER) * bool(removed)
    return [replaced, restarted, added, removed, math.ceil(minutes)]


def _signing_keys(spec: ClusterSpec) -> tuple[int, int]:
    return spec.rotation.authorities, spec.rotation.service_account_key


def _restarts(group: Group, count: int, stops_servers: bool) -> float:
    """Workers go in batches: one, and then ten times as many each time, up to a quarter of the group."""
    if group.role is not Role.WORKER:
        return SERVER_RESTART if stops_servers else RESTART
    done, batches = 0, 0
    while done < count:
        done, batches = done + min(10**batches, max(count // 4, 1)), batches + 1
    return batches * RESTART


def _minutes(group: Group, count: int, roll: Roll) -> float:
    settings = group.machine
    surge, missing = (
        pace(settings.max_surge, settings.max_unavailable, count)
        if isinstance(settings, NodeGroupSpec)
        else (0, 1)
    )
    if not isinstance(roll, ChangeInPlace):
        rounds = 1 + math.ceil((count - 1) / (surge + missing))  # the first machine goes alone
        return rounds * (BOOT + DRAIN + HANDOVER * (group.role is not Role.WORKER))
    if roll.effect == Action.RESTART:
        return _restarts(group, count, roll.stops_servers)
    return math.ceil(count / max(missing, 1)) * (
        DRAIN + (HANDOVER if roll.effect == Action.REBOOT else RESTART)
    )
