"""How a field declares a setting: its default, its description, and what changing it does to a cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

from pydantic import BaseModel, Field

# Takes a setting's old and new value. Returns why the change is refused, or None if it is allowed.
Objection = Callable[[Any, Any], str | None]


class Action(StrEnum):
    """What `pulumi up` does to a running cluster when a setting changes, mildest first."""

    NOTHING = "nothing"  # the value is read by some later operation
    IN_PLACE = "in place"
    RESTART = "restart"
    DRAIN_AND_RESTART = "drain and restart"
    REBOOT = "reboot"
    REPLACE = "replace"
    REFUSE = "refuse"


def strongest(actions: Iterable[Action]) -> Action:
    return max(actions, key=list(Action).index, default=Action.NOTHING)


class Scope(StrEnum):
    """The machines that a change replaces, in the words of the reference."""

    SECTION = "these machines"  # the ones that the setting's section describes
    ALL = "every machine"
    NODES = "every node"
    API_SERVERS = "masters and API-server nodes"
    MASTERS = "masters"
    ETCD_HOSTS = "the machines that hold etcd"
    USERS = "the machines that use it"
    LISTED = "the machines that it lists"


class Baseline(Enum):
    """The earlier config with which the Guard compares a new one."""

    # The last that Pulumi stored. It is compared before AWS is asked, since it says where the cluster is.
    IDENTITY = auto()
    # The last that was attempted, since even an update that failed may have applied the value.
    ATTEMPTED = auto()
    # The last that completed, so that an update which failed can be reverted.
    COMPLETED = auto()


@dataclass(frozen=True)
class Effect:
    """What changing a setting does. Make one with the functions below."""

    action: Action
    text: str = ""  # a sentence for `keelson diff` on what happens, apart from any replacement
    scope: Scope | None = None
    adds_machines: bool = False  # a change may add or remove machines
    at_launch: bool = False
    hash_default: bool = False
    objection: Objection | None = None
    baseline: Baseline = Baseline.ATTEMPTED
    when: str = ""  # in an exception, the changes that it covers
    but: "Effect | None" = None  # the exception: some changes have this effect instead
    least: Action | None = None  # what `updates.inPlace` does instead of replacing
    least_if: str = ""  # the changes for which it does

    @property
    def cases(self) -> tuple["Effect", ...]:
        """The usual effect, and then the exception if there is one."""
        return (self, self.but) if self.but else (self,)

    def __str__(self) -> str:
        """Describe the effect for the reference and the schema: "in place; refuse if it shrinks"."""
        words = [self.action, self.scope, self.when and f"if {self.when}"]
        if self.least:
            words += [f"(in place: {self.least}{f' if {self.least_if}' if self.least_if else ''})"]
        return " ".join(filter(None, words)) + (f"; {self.but}" if self.but else "")


def nothing(text: str, *, when: str = "", but: Effect | None = None) -> Effect:
    """Nothing that runs changes. `text` says what reads the value later."""
    return Effect(Action.NOTHING, text, when=when, but=but)


def in_place(text: str, *, adds_machines: bool = False, but: Effect | None = None) -> Effect:
    """The change is applied without replacing a machine. `text` says how."""
    return Effect(Action.IN_PLACE, text, adds_machines=adds_machines, but=but)


def replaces(
    scope: Scope = Scope.SECTION,
    text: str = "",
    *,
    at_launch: bool = False,
    hash_default: bool = False,
    adds_machines: bool = False,
    when: str = "",
    but: Effect | None = None,
) -> Effect:
    """The change rolls the machines in `scope`.

    A value in the user data is part of the machines' revision already. Set `at_launch` for one that EC2
    reads from the launch template instead. It then counts unless it is the default, so a release that adds a
    setting replaces no machine. `hash_default` is for the settings whose default version 1 counted too.
    """
    return Effect(Action.REPLACE, text, scope, adds_machines, at_launch, hash_default, when=when, but=but)


def restarts(
    scope: Scope = Scope.SECTION,
    text: str = "",
    *,
    least: Action = Action.RESTART,
    only_if: str = "",
    but: Effect | None = None,
) -> Effect:
    """Like `replaces`, but `updates.inPlace` does less. render/difference.py must know the value."""
    return Effect(Action.REPLACE, text, scope, but=but, least=least, least_if=only_if)


def refused(reason: str, baseline: Baseline = Baseline.ATTEMPTED) -> Effect:
    """The Guard refuses every change. `reason` says what the change would break."""

    def objection(old: Any, new: Any) -> str:
        fix = "Set it back, or build a new cluster and move the workloads"
        return f"can't change from {old} to {new}: {reason}. {fix}"

    return Effect(Action.REFUSE, objection=objection, baseline=baseline)


def refused_if(when: str, objection: Objection | None, baseline: Baseline = Baseline.ATTEMPTED) -> Effect:
    """The Guard refuses some changes. A rule on several settings has no `objection`: it is in changes.py."""
    return Effect(Action.REFUSE, objection=objection, baseline=baseline, when=when)


def setting(
    description: str, effect: Effect, *, default: Any = ..., ge: int | None = None, le: int | None = None
) -> Any:
    """Declare a setting. It is required unless it has a default; `ge` and `le` bound a number."""
    field: Any = Field(default=default, description=description, ge=ge, le=le)
    field.metadata.append(effect)
    return field


def section(model: type[BaseModel], description: str, scope: Scope | None = None) -> Any:
    """Declare a map of settings. `scope` is what Scope.SECTION means inside it, if it describes no group."""
    field: Any = Field(default=model(), description=description)
    if scope:
        field.metadata.append(scope)
    return field
