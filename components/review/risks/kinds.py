"""The kinds of risk, and what a rule that finds them is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ...spec.catalogue import Steps
from ...spec.findings import join
from ...spec.models.cluster import ClusterSpec
from ..settings import ABSENT
from ..text import code

# Worst first. "unjudged" is for free-form settings, whose consequences Keelson can't know.
Kind = Literal[
    "outage", "eviction", "capacity", "backups", "data", "addon", "access", "safeguard", "unjudged"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
TITLES: dict[Kind, str] = {
    "outage": "Outage",
    "eviction": "Pods evicted",
    "capacity": "Less capacity",
    "backups": "Fewer backups",
    "data": "Data removed",
    "addon": "Add-on removed",
    "access": "Access",
    "safeguard": "Safeguard off",
    "unjudged": "Not judged",
}


@dataclass(frozen=True)
class Risk:
    kind: Kind
    message: str  # Markdown
    certain: bool = True


@dataclass(frozen=True)
class Changed:
    """One declared setting that differs, with its whole values. A map's missing item is ABSENT."""

    steps: Steps
    old: Any
    new: Any
    before: ClusterSpec
    after: ClusterSpec

    @property
    def name(self) -> str:
        return code(join("", *self.steps))

    @property
    def section(self) -> str:
        """The section that holds the setting, such as a group."""
        return code(join("", *self.steps[:-1]).removeprefix("nodeGroups."))

    @property
    def gained(self) -> list[Any]:
        return _beyond(self.new, self.old)

    @property
    def lost(self) -> list[Any]:
        return _beyond(self.old, self.new)


Rule = Callable[[Changed], Iterable[Risk]]


def _beyond(one: Any, other: Any) -> list[Any]:
    """Return the items of a list, or the keys of a map, that the other lacks or has otherwise."""
    if not one or one is ABSENT:
        return []
    other = type(one)() if not other or other is ABSENT else other
    if isinstance(one, dict):
        return [key for key in one if one[key] != other.get(key, ABSENT)]
    return [item for item in one if item not in other]


def harmless(_: Changed) -> Iterable[Risk]:
    """For a setting that risks nothing, beyond what replacing or restarting its machines does."""
    return ()


def when(test: Callable[[Changed], object], kind: Kind, message: str, *, certain: bool = True) -> Rule:
    """Make a rule. The message may hold {name}, {section}, {old} and {new}."""

    def rule(change: Changed) -> Iterable[Risk]:
        if test(change):
            shown = {side: code(str(getattr(change, side))) for side in ("old", "new")}
            yield Risk(kind, message.format(name=change.name, section=change.section, **shown), certain)

    return rule


def both(*rules: Rule) -> Rule:
    return lambda change: [risk for rule in rules for risk in rule(change)]


def always(_: Changed) -> bool:
    return True


def is_lowered(change: Changed) -> bool:
    return bool((change.new or 0) < (change.old or 0))


def is_raised(change: Changed) -> bool:
    return bool((change.new or 0) > (change.old or 0))


def is_turned_off(change: Changed) -> bool:
    return bool(change.old) and not change.new


def is_turned_on(change: Changed) -> bool:
    return bool(change.new) and not change.old


UNJUDGED = when(always, "unjudged", "Keelson can't tell what {name} does to running pods.", certain=False)
