"""The dynamic providers. Users' state names this module and these classes, so they never move.

The program imports it only to name them, and a preview only checks and diffs. So each method imports
what it needs itself.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pulumi.dynamic import CheckFailure, CheckResult, CreateResult, DiffResult, ResourceProvider, UpdateResult
from pulumi.runtime.rpc import contains_unknowns

from .errors import OPERATIONAL_ERRORS, OperationFailed

Properties = dict[str, Any]


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Report an expected failure without the traceback that the SDK would print."""
    try:
        yield
    except OPERATIONAL_ERRORS as error:
        sys.tracebacklimit = 0
        raise OperationFailed(str(error)) from None


def _whole_numbers(value: Any) -> Any:
    """Turn whole floats back into integers, since Pulumi carries every number as a float."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _Provider(ResourceProvider):
    """A provider whose resource keeps its inputs as its outputs, and is updated but never replaced."""

    serialize_as_secret_always = False

    def act(self, olds: Properties, news: Properties) -> None:
        pass

    def is_behind(self, properties: Properties) -> bool:
        return False

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(props["location"]["cluster"], self.update("", {}, props).outs)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        with _plain_errors():
            self.act(_olds, _news)
        return UpdateResult(_news)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        with _plain_errors():
            return DiffResult(changes=_olds != _news or self.is_behind(_news), replaces=[])


class GuardProvider(_Provider):
    def check(self, _olds: Properties, _news: Properties) -> CheckResult:
        """Compare the config with the last change that completed, so that a failed one can be reverted."""
        if not _olds:
            return CheckResult(_news, [])
        if all(_olds[key] == _news[key] for key in ("facts", "location")):  # they have passed before
            # Every resource waits for this answer, and the rolls will soon ask about AWS.
            threading.Thread(target=_warm_up, args=(_news,), daemon=True).start()
            return CheckResult(_news, [])
        from ..spec import changes
        from .lookups import completed_facts

        before, after = _whole_numbers(_olds["facts"]), _whole_numbers(_news["facts"])
        after = _without_unknowns(before, after)
        refused = changes.identity_refusals(before, after)
        if not refused:
            with _plain_errors():
                completed = completed_facts(_news | {"location": _olds["location"]})
            refused = changes.refusals(completed, after) if completed else []
            refused += [found for found in changes.irreversible(before, after) if found not in refused]
        return CheckResult(_news, [CheckFailure("", str(finding)) for finding in refused])


def _without_unknowns(before: Properties, after: Properties) -> Properties:
    """Take each id that a preview doesn't know yet to be unchanged, and say that `up` will judge it."""
    from .engine import warn

    unknown = [path for path, value in after.items() if contains_unknowns(value)]
    for path in unknown:
        warn(
            f"{path} is not known until the update runs. It can't change, so the update stops if it differs."
        )
    kept = {path: before[path] for path in unknown if path in before}
    return {path: value for path, value in after.items() if path not in unknown} | kept


def _warm_up(properties: Properties) -> None:
    from .lookups import warm_up

    warm_up(properties)


class ControlPlaneRollProvider(_Provider):
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        result = super().diff(_id, _olds, _news)
        if result.changes:
            from ..render.roll_order import lone_machines_to_replace
            from .engine import warn

            if alone := " and ".join(lone_machines_to_replace(_olds, _news)):
                warn(f"Nothing stands in for {alone}: the API will be down while it is replaced.")
        return result

    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import roll_control_plane

        roll_control_plane(olds, news)

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import control_plane_is_behind

        return control_plane_is_behind(properties)


class NodeRollProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import roll_nodes

        roll_nodes(olds, news, _whole_numbers(news["facts"]))

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import nodes_are_behind

        return nodes_are_behind(properties)


class AddedGroupRollProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import roll_added_group

        roll_added_group(olds, news)

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import nodes_are_behind

        return nodes_are_behind(properties, is_added=True)

    def delete(self, _id: str, _props: Properties) -> None:
        from .updates import empty_added_group

        with _plain_errors():
            empty_added_group(_props)


class FirstVersionsProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .lookups import connection_for

        fleet, templates = connection_for(news).fleet, _whole_numbers(news["templates"])
        unborn = [templates[group] for group in templates.keys() - fleet.states(templates).keys()]
        fleet.pin_all({template["id"]: template["version"] for template in unborn})


class LeftoversProvider(_Provider):
    def delete(self, _id: str, _props: Properties) -> None:
        from .leftovers import clear_network
        from .lookups import connection_for

        with _plain_errors():
            connection = connection_for(_props)
            clear_network(connection, _props["vpcId"], _props["seconds"], shared=_props.get("shared", False))
