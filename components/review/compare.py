"""Compares two sides of a stack, and gathers all that a reviewer is told."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from ..protocol.redaction import FREE_TEXT, redacted_document
from ..render.limits import user_data_errors
from ..spec.changes import facts, possible_reverts, refusals
from ..spec.findings import Finding
from ..spec.loading.load import CERTIFICATE_KEY, SECRETS
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import groups
from .cost import Cost, cost
from .diagram import diagram
from .effects import Effect, Kind, effect_of, effect_of_opaque
from .effort import Effort, effort
from .etcd_steps import EtcdStep, etcd_steps
from .outage import Outage, outages
from .risks.finding import risks
from .risks.kinds import Risk
from .rolls import ChangeInPlace, Roll, rolls
from .settings import ABSENT, Change, changes_between, readable
from .side import Side
from .text import code, codes

HIDDEN = "(not shown)"
_REFUSED = Effect("refused", "**Refused.**")
_UNLESS_REVERT = "the preview refuses this, unless it reverts a change that never completed"
_HELD_UP = Effect("none", "Held up by the refusal.")


@dataclass(frozen=True)
class Setting:
    path: str
    old: Any
    new: Any
    effect: Kind
    explanation: str  # Markdown


@dataclass
class Review:
    """All that a reviewer is told of one stack's change. Its fields are the keys of `keelson diff --json`."""

    stack: Literal["created", "updated", "deleted", "unknown"] = "updated"
    rolls: list[Roll] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    replace: list[str] = field(default_factory=list)  # instance ids, whose groups only AWS knows
    settings: list[Setting] = field(default_factory=list)
    etcd: list[EtcdStep] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    diagram: str | None = None
    restarts: list[ChangeInPlace] = field(default_factory=list)  # the groups that are changed in place
    paused: bool = False  # the rolls and restarts wait for the pause to end
    risks: list[Risk] = field(default_factory=list)
    effort: Effort = field(default_factory=Effort)
    cost: Cost | None = None
    shares_config: bool = False


def compare(old: Side, new: Side) -> Review:
    review = Review(errors=list(new.errors), warnings=list(new.warnings), shares_config=new.shares_config)
    if new.spec and not new.errors:
        review.errors += user_data_errors(new.spec)
    if old.is_absent and new.is_absent:
        review.stack = "unknown"
        review.errors.append(Finding("", "both stack files are empty"))
    elif new.is_absent:
        review.stack = "deleted"
    elif old.is_absent or old.is_blank:
        review.stack = "created"
        if new.spec and not review.errors:
            review.added = [group.name for group in groups(new.spec)]
            review.diagram = diagram(None, new.spec)
            review.effort, review.cost = effort(None, new.spec, [], 0), cost(None, new.spec)
    elif new.spec and not review.errors:
        review.warnings += [Finding(e.path, f"in the old file: {e.message}") for e in old.errors]
        if old.spec:
            _update(review, old, new, old.spec, new.spec)
        else:
            review.stack = "unknown"
    return review


def _update(review: Review, old: Side, new: Side, before: ClusterSpec, after: ClusterSpec) -> None:
    old_facts, new_facts = facts(before), facts(after)
    reverts = possible_reverts(old_facts, new_facts)
    _refuse(review, old.errors, [found for found in refusals(old_facts, new_facts) if found not in reverts])
    review.warnings += [Finding(found.path, f"{_UNLESS_REVERT}: {found.message}") for found in reverts]
    changes = list(changes_between(before, after))
    if not review.errors:
        _foresee(review, before, after, changes)
    causes = defaultdict(list)
    for roll in (*review.rolls, *review.restarts):
        for reason in roll.reasons:
            causes[reason].append(roll)
    for change in changes:
        effect = _effect(review, change, causes[change.path])
        old_value, new_value = (_shown(change.steps, value) for value in (change.old, change.new))
        review.settings.append(Setting(change.path, old_value, new_value, effect.kind, effect.text))
    for key in old.opaque | new.opaque:
        if old.opaque.get(key) != new.opaque.get(key):
            effect = _HELD_UP if review.errors else effect_of_opaque(key)
            was, now = (HIDDEN if key in side.opaque else None for side in (old, new))
            review.settings.append(Setting(key, was, now, effect.kind, effect.text))
            if key != CERTIFICATE_KEY and not review.errors:
                review.risks.append(
                    Risk("unjudged", f"Only Pulumi's preview shows what {code(key)} does.", False)
                )
    if before.updates.paused and not after.updates.paused and not review.errors:
        review.risks.append(
            Risk("unjudged", "Every change made during the pause now reaches the machines.", False)
        )
    for key, value in old.encryption.items():
        if new.encryption.get(key) != value:
            message = "changes, which is safe only if `pulumi stack change-secrets-provider` did it"
            review.warnings.append(Finding(key, message))


def _shown(steps: tuple[str, ...], value: Any) -> Any:
    """Return a value for the review, which anyone may read. Free text may hold a credential by mistake."""
    if steps[0] == SECRETS:
        return None if value is ABSENT else HIDDEN
    is_free_text = steps[0] == "nodeGroups" or not FREE_TEXT.isdisjoint(steps)
    found = readable(value)
    return redacted_document({steps[-1]: found})[steps[-1]] if is_free_text else found


def _refuse(review: Review, old_errors: list[Finding], refused: list[Finding]) -> None:
    """Add the refusals as errors, or as warnings where the old section was invalid and so never applied."""
    if old_errors:
        message = "the old file has errors, so the cluster may run an earlier one than is compared here"
        review.warnings.append(Finding("", message))
    unsound = {_section(error.path) for error in old_errors}
    for finding in refused:
        if _section(finding.path) in unsound:
            review.warnings.append(Finding(finding.path, f"if the old value is in use: {finding.message}"))
        else:
            review.errors.append(finding)


def _section(path: str) -> str:
    return re.split(r"[.\[]", path)[0]


def _foresee(review: Review, before: ClusterSpec, after: ClusterSpec, changes: list[Change]) -> None:
    found, review.paused = rolls(before, after, changes), after.updates.paused
    review.restarts = [roll for roll in found if isinstance(roll, ChangeInPlace)]
    review.rolls = [roll for roll in found if not isinstance(roll, ChangeInPlace)]
    if before.updates.paused and not after.updates.paused:
        message = "ends, so every change made during the pause reaches the machines, beside those shown here"
        review.warnings.append(Finding("updates.paused", message))
    rolled = {name for roll in review.rolls for name in roll.machines}
    were, are = ({group.name: None for group in groups(spec)} for spec in (before, after))
    review.added = [name for name in are if name not in were]
    review.removed = [name for name in were if name not in are]
    review.replace = [machine for machine in after.replace if machine not in before.replace]
    review.etcd = etcd_steps(before, after, rolled)
    review.outages = outages(before, after, rolled, review.restarts)
    review.diagram = diagram(before, after)
    review.risks = risks(before, after, changes, found, review.outages, review.etcd)
    review.effort, review.cost = effort(before, after, found, len(review.replace)), cost(before, after)


def _effect(review: Review, change: Change, caused: list[Roll]) -> Effect:
    if review.errors:
        is_cause = any(f"{change.path}.".startswith(f"{error.path}.") for error in review.errors)
        return _REFUSED if is_cause else _HELD_UP
    effect = effect_of(change)
    if not caused:
        return effect
    changed = [roll.group for roll in caused if isinstance(roll, ChangeInPlace)]
    rolled = [roll.group for roll in caused if not isinstance(roll, ChangeInPlace)]
    said = [f"Rolls {codes(rolled)}."] if rolled else []
    said += [f"Changes {codes(changed)} in place."] if changed else []
    said += [effect.text] if effect.kind == "machines" else []
    return Effect("roll" if rolled else "restart", " ".join(said))
