"""Finds out whether each machine runs what its group should, and if not, whether it can change in place."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import yaml

from ..plan.in_place import Change, Standing
from ..protocol import layout, machine_files, revisions
from ..protocol.instances import Instance
from ..protocol.machine_files import Files, digest
from ..protocol.settled import Settled
from ..protocol.status import Phase, Status
from ..render import difference
from ..render.difference import Difference
from ..spec.models.effects import Action
from ..spec.topology import Role
from .batches import in_parallel
from .connection import ClusterConnection
from .plan import Plan

# All that a machine may need, while it has yet to say what it runs.
UNKNOWN_CHANGE = Change(stops_servers=True)


@dataclass(frozen=True)
class _Default:
    """How the version that a group is known to boot compares with the wanted one."""

    can_catch_up: bool
    has_the_software: bool


def way_between(old: Files, new: Files) -> Difference | None:
    """Return what a machine with the old files needs in place, or None if it must be replaced."""
    return _way_between(tuple(old.items()), tuple(new.items()))


@lru_cache(maxsize=256)
def _way_between(old: tuple[tuple[str, str], ...], new: tuple[tuple[str, str], ...]) -> Difference | None:
    try:
        found = difference.between(dict(old), dict(new))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, yaml.YAMLError):
        return None  # a machine that reports nonsense must stay replaceable
    return None if found.action is Action.REPLACE else found


class Standings:
    """A machine's tag says what it was launched with, and only its status what it runs now."""

    def __init__(self, connection: ClusterConnection, plan: Plan) -> None:
        self._connection, self._plan = connection, plan
        self._lasting: dict[str, Status] = {}  # of machines that are ready, which change only on request
        self._defaults: dict[tuple[str, int], _Default] = {}
        self._sources: dict[str, set[str]] = {}  # by group: the digests of files that have a way in place

    def outdated(self, machines: list[Instance]) -> list[Instance]:
        statuses = self.statuses(machines)
        return [machine for machine in machines if not self._is_current(machine, statuses.get(machine))]

    def statuses(self, machines: list[Instance]) -> dict[Instance, Status | None]:
        """Return the statuses of those machines whose tag doesn't settle how they stand."""
        doubtful = list(filter(self._may_change, machines))
        unread = [machine for machine in doubtful if machine.id not in self._lasting]
        found = dict(zip(unread, in_parallel(self._connection.agents.status, unread), strict=True))
        for machine, status in found.items():
            if status and status.phase == Phase.READY and not status.is_changing:
                self._lasting[machine.id] = status
        return {machine: self._lasting.get(machine.id) or found[machine] for machine in doubtful}

    def forget(self, machine: Instance) -> None:
        self._lasting.pop(machine.id, None)

    def of(self, machine: Instance, status: Status | None, proven_version: int) -> Standing:
        """Judge a machine, given the version of its group's template that is known to boot."""
        if not self._may_change(machine):
            return Standing(self._plan.is_current(machine))
        wanted, default = self._plan.files[machine.group], self._default(machine.group, proven_version)
        needs_proof = default.can_catch_up and not default.has_the_software
        # A worker that catches up during its first boot has no pods, and nothing depends on it.
        if status and status.is_changing and (status.first_software or machine.role != Role.WORKER):
            return Standing(False, is_changing=True)
        if self._is_current(machine, status):
            if self._plan.is_current(machine):
                return Standing(True)
            is_proof = status is not None and status.first_software == machine_files.software(wanted)
            return Standing(True, is_unproven=needs_proof and not is_proof, was_changed=True)
        change = self._change(machine.group, status) if default.can_catch_up else None
        return Standing(False, change and replace(change, brings_software=needs_proof))

    def settle(self, group: str, seconds: int) -> None:
        """Publish the wanted files, for all earlier ones that are known to have a way to them."""
        bucket, key, wanted = self._connection.bucket, layout.settled(group), self._plan.files[group]
        sources = set(self._sources.get(group, ()))
        if document := bucket.read(key):
            before = Settled.from_document(document)
            sources |= {*before.sources, digest(before.files)} if way_between(before.files, wanted) else set()
        if sources := sources - {digest(wanted)}:
            bucket.write(key, Settled(wanted, frozenset(sources), seconds).to_document())
        elif document:
            bucket.delete(key)

    def _may_change(self, machine: Instance) -> bool:
        group = self._plan.groups.get(machine.group)
        if group is None or machine.group not in self._plan.files or machine.id in self._plan.replace:
            return False
        return revisions.launch_part(machine.revision) == revisions.launch_part(group.revision)

    def _is_current(self, machine: Instance, status: Status | None) -> bool:
        if status and status.files and self._may_change(machine):
            return status.files == self._plan.files[machine.group] and not status.is_changing
        return self._plan.is_current(machine)

    def _change(self, group: str, status: Status | None) -> Change | None:
        if not (status and status.files):
            return UNKNOWN_CHANGE
        if (way := self._way_from(group, status.files)) is None:
            return None
        undone = (
            status.undone
            if status.undone and status.undone.files == digest(self._plan.files[group])
            else None
        )
        drains = way.action in (Action.DRAIN_AND_RESTART, Action.REBOOT)
        return Change(drains, way.takes_room, way.stops_servers, failure=undone.reason if undone else None)

    def _default(self, name: str, version: int) -> _Default:
        if (name, version) not in self._defaults:
            group, wanted = self._plan.groups[name], self._plan.files[name]
            revision, files = self._connection.fleet.launched_by(group.template_id, version)
            is_alike = revisions.launch_part(revision) == revisions.launch_part(group.revision)
            can_catch_up = is_alike and self._way_from(name, files) is not None
            has_it = can_catch_up and machine_files.software(files) == machine_files.software(wanted)
            self._defaults[name, version] = _Default(can_catch_up, has_it)
        return self._defaults[name, version]

    def _way_from(self, group: str, files: Mapping[str, str]) -> Difference | None:
        if way := way_between(files, self._plan.files[group]):
            self._sources.setdefault(group, set()).add(digest(files))
        return way
