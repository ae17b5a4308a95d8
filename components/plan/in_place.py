"""What the planners know of changes in place, and the steps that both of them take for one.

A machine that takes new files is on trial: it restarts what they concern, and undoes the change by itself
if it doesn't come up. Until that has ended, it may stop anything at any time.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ..protocol.instances import Instance
from .steps import History, Step, Wait

STUCK_ADVICE = "If a machine stays in its change, reboot it, or name it in `replace`"


@dataclass(frozen=True)
class Change:
    """What an outdated machine needs in order to take the wanted files."""

    drains: bool = False
    takes_room: bool = False  # its pods fit for now, so it only must take no more of them
    stops_servers: bool = False
    brings_software: bool = False  # other than its group launches. Only a launch can prove that
    failure: str | None = None  # why it has undone this very change

    @property
    def cordons(self) -> bool:
        return self.drains or self.takes_room


@dataclass(frozen=True)
class Standing:
    """How a machine compares with what its group should run."""

    is_current: bool
    change: Change | None = None  # an outdated machine without one must be replaced
    is_changing: bool = False
    is_unproven: bool = False  # it is current, but doesn't show that a launch would be
    was_changed: bool = False  # it is current, and was launched with other files


@dataclass(frozen=True)
class InPlaceStep(Step):
    machines: tuple[Instance, ...]


class MakeRoom(InPlaceStep):
    """Cordon the Nodes, and drain those whose change needs it."""


class Apply(InPlaceStep):
    """Have the machines put the wanted files on trial."""


class Release(InPlaceStep):
    """Open the Nodes to pods again."""


@dataclass(frozen=True)
class Settle(Step):
    """Publish the group's files, for machines that boot with earlier ones."""

    group: str


@dataclass(frozen=True)
class Pause(Step):
    """Leave the canary running for a while. All is then observed afresh."""


def taken_by(kind: type[InPlaceStep], history: History) -> set[Instance]:
    return {machine for step in history.of(kind) for machine in step.machines}


def cordoned(history: History) -> set[Instance]:
    return taken_by(MakeRoom, history) - taken_by(Release, history)


def oversee(machines: Iterable[tuple[Instance, Standing, bool]], history: History) -> list[Step] | Wait:
    """Return what the changes that have begun call for. Each machine comes with whether it is up."""
    applied, held, listed = taken_by(Apply, history), cordoned(history), list(machines)
    if changing := tuple(one for one, standing, _ in listed if standing.is_changing):
        return Wait(f"machines to end their change. {STUCK_ADVICE}", booting=changing)
    failed = {
        str(one): f"has gone back to its former settings: {standing.change.failure or 'it gave no reason'}"
        for one, standing, _ in listed
        if one in applied and standing.change
    }
    if failed:
        return Wait("machines to take their change", reasons=failed, is_in_vain=True)
    if down := tuple(
        one for one, standing, is_up in listed if one in applied and standing.is_current and not is_up
    ):
        return Wait(f"changed machines to be up. {STUCK_ADVICE}", booting=down)
    done = tuple(one for one, standing, _ in listed if one in held and standing.is_current)
    return [Release(done)] if done else []


def carry_out(changes: dict[Instance, Change], history: History) -> list[Step]:
    """Return the next step of changing these machines. A drain takes long, so look again after it."""
    held = cordoned(history)
    open_to_pods = tuple(one for one, change in changes.items() if change.cordons and one not in held)
    return [MakeRoom(open_to_pods) if open_to_pods else Apply(tuple(changes))]
