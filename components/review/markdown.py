"""Formats a review as GitHub's Markdown, with data loss, errors and risks first."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..spec.models.effects import Action
from .compare import HIDDEN, Review, Setting
from .cost import LEFT_OUT, Cost
from .effort import ASSUMPTIONS
from .etcd_steps import WORDING
from .risks.kinds import TITLES, Risk
from .text import code, codes, counted, table_row

if TYPE_CHECKING:
    from .preview import Preview

_MOST_ROWS = (1000, 300, 100, 30, 10, 3, 1)
_VERBS = {
    Action.REBOOT: "Reboots",
    Action.DRAIN_AND_RESTART: "Drains and restarts",
    Action.RESTART: "Restarts",
}
_DELETED = (
    "**The stack's file is deleted.** That destroys nothing: the cluster keeps running, with no config to "
    "change it by. If it should go, run `pulumi destroy` first."
)


def markdown(review: Review, preview: "Preview | None" = None, limit: int | None = None) -> str:
    """Return the review as Markdown.

    To fit `limit` bytes, lists and tables are shortened by whole rows, and say so. No section is dropped.
    """
    text = _Page(review, preview, None).text()
    for most in _MOST_ROWS:
        if limit is not None and len(text.encode()) > limit:
            text = _Page(review, preview, most).text()
    return text


class _Page:
    def __init__(self, review: Review, preview: "Preview | None", most_rows: int | None) -> None:
        self.review, self.preview, self.most_rows = review, preview, most_rows
        self.resources = preview.changes() if preview else []
        self.failures = preview.messages("error") if preview else []
        predicted = {roll.group for roll in review.rolls}
        self.other_rolls = [g for g in preview.rolled_groups() if g not in predicted] if preview else []
        predicted |= {change.group for change in review.restarts}
        self.other_changes = [g for g in preview.changed_groups() if g not in predicted] if preview else []

    def text(self) -> str:
        review, preview = self.review, self.preview
        warnings = [*map(str, review.warnings), *(preview.messages("warning") if preview else [])]
        sections = {
            "Deletes data": self._losses(),
            "Refused": self._list([code(str(error)) for error in review.errors]),
            "Pulumi's preview failed": self._list([code(failure) for failure in self.failures]),
            "Risks": self._risks(),
            "Machines": [*self._effort(), *self._machines()],
            "Cost": self._cost(),
            "etcd": self._etcd(),
            "Settings": self._settings(),
            "Topology": [f"```mermaid\n{review.diagram}\n```"] if review.diagram else [],
            "Resources": self._resources(),
            "Warnings": self._list([code(warning) for warning in dict.fromkeys(warnings)]),
        }
        blocks = [self._summary()]
        for title, content in sections.items():
            blocks += [f"### {title}", *content] if content else []
        return "\n\n".join(blocks) + "\n"

    def _cut(self, rows: Sequence[str], header: Sequence[str] = ()) -> list[str]:
        shown = rows[: self.most_rows]
        more = [f"And {len(rows) - len(shown):,} more, left out for room."] if len(shown) < len(rows) else []
        return ["\n".join([*header, *shown]), *more] if rows else []

    def _list(self, items: Sequence[str]) -> list[str]:
        return self._cut([f"- {item}" for item in items])

    def _table(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
        lines = [table_row(row) for row in (titles, ["---"] * len(titles), *rows)]
        return self._cut(lines[2:], lines[:2])

    def _summary(self) -> str:
        review = self.review
        if review.errors:
            return f"**This change is refused**, with {counted(len(review.errors), 'error')}."
        if review.stack == "deleted":
            return _DELETED
        if review.stack == "unknown":
            return "**The new file is valid, but the old one can't be read**, so the two aren't compared."
        said = ["**A new cluster.**"] if review.stack == "created" else self._headlines()
        if any(change.loses for change in self.resources):
            said.insert(0, "**Data is deleted.**")
        return " ".join([*said, *(["**Pulumi's preview failed.**"] if self.failures else [])])

    def _headlines(self) -> list[str]:
        review = self.review
        rolling = [roll.group for roll in review.rolls] + self.other_rolls
        changes = (
            f"Changes {counted(len(review.settings), 'setting')}."
            if review.settings
            else "No setting changes."
        )
        kinds = dict.fromkeys(TITLES[risk.kind].lower() for risk in review.risks)
        said = [f"**Risks: {', '.join(kinds)}.**", changes] if kinds else [changes]
        is_unexplained = (
            self.other_rolls or self.other_changes or self.failures or any(c.loses for c in self.resources)
        )
        if review.settings and not (kinds or rolling or review.restarts or review.removed or is_unexplained):
            said[0] = f"**Harmless.** {changes[:-1]}, with no outage, no pod evicted and no machine replaced."
        if rolling:
            said.append(f"**Rolls {codes(rolling)}.**")
        for effect, verb in _VERBS.items():
            changed = [change.group for change in review.restarts if change.effect == effect]
            said += [f"**{verb} {codes(changed)}** in place."] if changed else []
        if review.paused and (rolling or review.restarts or review.replace):
            said.append("**Updates are paused**, so that waits.")
        if review.replace:
            said.append(f"**Replaces {counted(len(review.replace), 'machine')} by id.**")
        for verb, names in (("Adds", review.added), ("Removes", review.removed)):
            said += [f"{verb} {codes(names)}."] if names else []
        if review.restarts and not (rolling or review.replace or kinds):
            said.append("No machine is replaced. No pod is evicted.")
        if any(outage.of == "api" and outage.certain for outage in review.outages):
            said.append("**The API goes down.**")
        return [*said, *_cost_change(review.cost)]

    def _losses(self) -> list[str]:
        rows = [
            (code(change.name, 120), code(change.type, 120), change.action, change.loses)
            for change in self.resources
            if change.loses
        ]
        return self._table(("Resource", "Type", "Action", "Loses"), rows)

    def _risks(self) -> list[str]:
        return self._list(list(map(_risk_line, self.review.risks)))

    def _effort(self) -> list[str]:
        effort = self.review.effort
        if not effort.counts:
            return []
        counts = ", ".join(f"{_span(span)} {what}" for what, span in effort.counts.items())
        sizes = " A range runs from `minSize` to `maxSize`." * any(
            low != high for low, high in effort.counts.values()
        )
        return [
            f"{counts}, in about {_span(effort.minutes)} minutes.{sizes} The time assumes that {ASSUMPTIONS}."
        ]

    def _cost(self) -> list[str]:
        cost = self.review.cost
        if not (cost and cost.after and cost.before != cost.after):
            return []
        sides = {name: side for name, side in (("Before", cost.before), ("After", cost.after)) if side}
        parts = dict.fromkeys(part for side in sides.values() for part in side.parts)
        rows = [
            [part, *(_dollars(side.parts.get(part, (0, 0))) for side in sides.values())] for part in parts
        ]
        rows.append(["**in all**", *(f"**{_dollars((side.low, side.high))}**" for side in sides.values())])
        unknown = sorted({name for side in sides.values() for name in side.unknown})
        notes = f"**The price of {codes(unknown)} is unknown**, and in no sum. " * bool(unknown)
        notes += f"On-demand prices of {cost.region} on {cost.date}, also for spot. Left out: {LEFT_OUT}."
        lines = map(table_row, (["USD a month", *sides], ["---", *["--:"] * len(sides)], *rows))
        return ["\n".join(lines), notes]

    def _machines(self) -> list[str]:
        review = self.review
        blocks = [f"Added: {codes(review.added, 30)}."] if review.added else []
        rows = [
            (str(number), code(roll.group), codes(roll.machines), codes(roll.reasons, self.most_rows or 1000))
            for number, roll in enumerate(review.rolls, 1)
        ]
        blocks += self._table(("Order", "Group", "Replaces", "Because of"), rows)
        changes = [
            (
                code(change.group),
                change.effect + (", after a drain where the pods no longer fit" if change.may_drain else ""),
                codes(change.causes, self.most_rows or 1000),
            )
            for change in review.restarts
        ]
        blocks += self._table(("Group", "In place", "Because of"), changes)
        if self.other_changes:
            blocks.append(
                f"Pulumi also changes {codes(self.other_changes, 30)}, in place if that is enough. "
                "These files don't explain it. A new release of Keelson does that, and so does an earlier "
                "change that isn't applied yet."
            )
        if self.other_rolls:
            blocks.append(
                f"Pulumi also rolls {codes(self.other_rolls, 30)}, which these files don't explain. "
                "A new release of Keelson does that, and so does an earlier change that isn't applied yet."
            )
        if review.replace:
            blocks.append(f"Replaced by id, each in its group's turn: {codes(review.replace, 30)}.")
        if review.removed:
            blocks.append(f"Removed, once their successors are up: {codes(review.removed, 30)}.")
        return blocks

    def _etcd(self) -> list[str]:
        steps = [
            f"{number}. In `{step.cluster}`, members on {codes(step.members)} {WORDING[step.action]}"
            for number, step in enumerate(self.review.etcd, 1)
        ]
        if any(step.action in ("replace", "leave", "delete") for step in self.review.etcd):
            return ["\n".join(steps), "`main` is backed up before the first machine goes."]
        return ["\n".join(steps)] if steps else []

    def _settings(self) -> list[str]:
        order = ("refused", "roll", "restart", "machines", "inPlace", "later", "none")
        settings = sorted(self.review.settings, key=lambda setting: order.index(setting.effect))
        return self._table(("Setting", "Before", "After", "Effect"), list(map(_setting_row, settings)))

    def _resources(self) -> list[str]:
        if not self.resources:
            return ["Pulumi changes no resource."] if self.preview and not self.failures else []
        counts = Counter(change.action for change in self.resources)
        total = ", ".join(f"{count:,} to {code(action, 30)}" for action, count in counts.most_common(8))
        rows = [
            (
                code(change.action, 30),
                code(change.name, 120),
                code(change.type, 120),
                codes(change.properties),
            )
            for change in self.resources
        ]
        table = self._table(("Action", "Resource", "Type", "Properties"), rows)
        return [f"{total}.", "<details><summary>Each resource</summary>", *table, "</details>"]


def _risk_line(risk: Risk) -> str:
    doubt = "" if risk.certain or risk.kind == "unjudged" else ", perhaps"
    return f"**{TITLES[risk.kind]}{doubt}:** {risk.message}"


def _cost_change(cost: Cost | None) -> list[str]:
    if not (cost and cost.before and cost.after) or cost.before.unknown != cost.after.unknown:
        return []
    ends = sorted({round(cost.after.low - cost.before.low), round(cost.after.high - cost.before.high)})
    return [f"USD a month: {' to '.join(f'{end:+,}' for end in ends)}."] if any(ends) else []


def _span(ends: tuple[int, int]) -> str:
    return " to ".join(f"{end:,}" for end in dict.fromkeys(ends))


def _dollars(ends: tuple[float, float]) -> str:
    return _span((round(ends[0]), round(ends[1])))


def _setting_row(setting: Setting) -> tuple[str, ...]:
    old, new = setting.old, setting.new
    cells = _value(old), _value(new)
    if isinstance(old, list) and isinstance(new, list) and len(json.dumps([old, new])) > 300:
        # Cut short, two long lists could look the same.
        gone, come = ([item for item in one if item not in other] for one, other in ((old, new), (new, old)))
        if gone or come:
            cells = (f"had {_value(gone)}" if gone else "", f"gains {_value(come)}" if come else "")
    prefix = "In place. " if setting.effect == "inPlace" else ""
    return code(setting.path, 200), *cells, prefix + setting.explanation


def _value(value: Any) -> str:
    if value is None or value == HIDDEN:
        return "unset" if value is None else "not shown"
    is_bare = isinstance(value, str) and value and value == value.strip()
    return code(value if is_bare else json.dumps(value, ensure_ascii=False), 300)
