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

from ..render.input_layout import nested
from .errors import OPERATIONAL_ERRORS, OperationFailed, ZoneUnseen

Properties = dict[str, Any]

# Given no verdict, the engine compares the inputs itself, and a preview then shows only those that differ.
_CHANGED_INPUTS = DiffResult(changes=None, replaces=[])
# The clusters whose rolls have ended in this update, or had nothing to do. One process serves an update.
_rolled: list[Properties] = []


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Report an expected failure without the traceback that the SDK would print."""
    try:
        yield
    except OPERATIONAL_ERRORS as error:
        sys.tracebacklimit = 0
        raise OperationFailed(str(error)) from None


@contextmanager
def _unless_a_zone_is_unseen() -> Iterator[None]:
    """Let a preview go on, with a warning, while EC2 doesn't answer about a zone."""
    try:
        yield
    except ZoneUnseen as error:
        from .engine import warn

        warn(f"EC2 can't describe the machines in {error.zones}, so they are not compared with the config.")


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
            self.act(nested(_olds), nested(_news))
        return UpdateResult(_news)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        if _olds != _news:
            return _CHANGED_INPUTS
        with _plain_errors(), _unless_a_zone_is_unseen():
            return DiffResult(changes=self.is_behind(nested(_news)), replaces=[])
        return DiffResult(changes=False, replaces=[])


class GuardProvider(_Provider):
    def check(self, _olds: Properties, _news: Properties) -> CheckResult:
        def has_passed(*keys: str) -> bool:
            return all(_olds.get(key) == _news.get(key) for key in keys)

        refused = [] if not _olds or has_passed("facts", "location") else _refused_changes(_olds, _news)
        if not (refused or has_passed("recovery")) and "recovery" in _news:
            from .recovery_guard import recovery_refusals

            with _plain_errors():
                refused = recovery_refusals(_olds, _news, may_be_preview=True)
        if not (refused or has_passed("needs")):
            from .account.preview import refusals

            with _plain_errors():
                refused = refusals(_olds, _news)
        elif not refused:
            # Every resource waits for this answer, and the rolls will soon ask about AWS.
            threading.Thread(target=_warm_up, args=(_news,), daemon=True).start()
        return CheckResult(_news, [CheckFailure("", reason) for reason in refused])

    def act(self, olds: Properties, news: Properties) -> None:
        if "recovery" in news and olds.get("recovery") != news["recovery"]:
            from .recovery_guard import recovery_refusals

            if refused := recovery_refusals(olds, news, may_be_preview=False):
                raise OperationFailed("\n".join(refused))


def _refused_changes(olds: Properties, news: Properties) -> list[str]:
    """Compare the config with the last change that completed, so that a failed one can be reverted."""
    from ..spec import changes
    from .lookups import completed_facts

    before, after = _whole_numbers(olds["facts"]), _whole_numbers(news["facts"])
    after = _without_unknowns(before, after)
    refused = changes.identity_refusals(before, after)
    if not refused:
        with _plain_errors():
            completed = completed_facts(news | {"location": olds["location"]})
        refused = changes.refusals(completed, after) if completed else []
        refused += [found for found in changes.irreversible(before, after) if found not in refused]
    return list(map(str, refused))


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


class _InUseGuardProvider(_Provider):
    """A guard whose input `watched` must match what the running cluster uses."""

    watched: str

    def refusals(self, former: dict[str, str], news: Properties) -> list[str]:
        raise NotImplementedError

    def check(self, _olds: Properties, _news: Properties) -> CheckResult:
        former = _olds.get(self.watched, {})
        with _plain_errors():
            refused = [] if former == _news[self.watched] else self.refusals(former, _news)
        return CheckResult(_news, [CheckFailure("", reason) for reason in refused])


class KeyGuardProvider(_InUseGuardProvider):
    watched = "fingerprints"

    def refusals(self, former: dict[str, str], news: Properties) -> list[str]:
        from .in_use import key_refusals
        from .lookups import connection_for

        return key_refusals(connection_for(news), former, news[self.watched])


class VolumeGuardProvider(_InUseGuardProvider):
    watched = "volumes"

    def refusals(self, former: dict[str, str], news: Properties) -> list[str]:
        from .in_use import volume_refusals
        from .lookups import connection_for

        return volume_refusals(connection_for(news), news["etcd"], former, news[self.watched])


class DeletionGuardProvider(_Provider):
    def delete(self, _id: str, _props: Properties) -> None:
        with _plain_errors():
            if _props["location"] not in _rolled:
                raise OperationFailed(
                    "The rolls did not end in this update, so the machines and volumes that the config "
                    "dropped may still be in use, and are kept. Run `pulumi up` with no --target."
                )


class _RollProvider(_Provider):
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        result = super().diff(_id, _olds, _news)
        if result.changes is not False and not _news.get("isPaused"):
            self.foretell(nested(_olds), nested(_news))
        return result

    def foretell(self, olds: Properties, news: Properties) -> None:
        from ..render import outlook
        from .engine import tell

        for line in outlook.effects(news, outlook.differences(olds, news)):
            tell(line)


class ControlPlaneRollProvider(_RollProvider):
    def foretell(self, olds: Properties, news: Properties) -> None:
        from ..render import outlook
        from .engine import warn
        from .lookups import groups_named_in_replace

        super().foretell(olds, news)
        named: set[str] = set()
        with _plain_errors(), _unless_a_zone_is_unseen():
            named = groups_named_in_replace(news)
        for warning in outlook.outage_warnings(olds, news, outlook.differences(olds, news), named):
            warn(warning)

    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import roll_control_plane

        roll_control_plane(olds, news)

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import control_plane_is_behind

        return control_plane_is_behind(properties)


class NodeRollProvider(_RollProvider):
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        result = super().diff(_id, _olds, _news)
        if result.changes is False:
            _rolled.append(_news["location"])
        return result

    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import roll_nodes

        roll_nodes(olds, news, _whole_numbers(news["facts"]))
        _rolled.append(news["location"])

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import nodes_are_behind

        return nodes_are_behind(properties)


class AddedGroupRollProvider(_RollProvider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import roll_added_group

        roll_added_group(olds, news)

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import nodes_are_behind

        return nodes_are_behind(properties, is_added=True)

    def delete(self, _id: str, _props: Properties) -> None:
        from .updates import empty_added_group

        with _plain_errors():
            empty_added_group(nested(_props))


class KeyRotationProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import rotate

        rotate(news)

    def is_behind(self, properties: Properties) -> bool:
        from .lookups import rotation_is_behind

        return rotation_is_behind(properties)


class BucketPreparationProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import prepare_bucket

        prepare_bucket(news)


class TakeoverProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .updates import take_over

        take_over(news)


class FirstVersionsProvider(_Provider):
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        from .lookups import connection_for

        with _plain_errors():
            has_work = _olds != _news and connection_for(_news).fleet.absent(_news["templates"])
        return _CHANGED_INPUTS if has_work else DiffResult(changes=False, replaces=[])

    def act(self, olds: Properties, news: Properties) -> None:
        from .lookups import connection_for

        fleet, templates = connection_for(news).fleet, _whole_numbers(news["templates"])
        unborn = [templates[group] for group in fleet.absent(templates)]
        fleet.pin_all({template["id"]: template["version"] for template in unborn})


class PublicPolicyProvider(_Provider):
    def act(self, olds: Properties, news: Properties) -> None:
        from .account.public_access import put_public_policy
        from .lookups import connection_for

        put_public_policy(connection_for(news), news["bucket"], news["policy"])


class LeftoversProvider(_Provider):
    def delete(self, _id: str, _props: Properties) -> None:
        from .leftovers import clear_network
        from .lookups import connection_for

        with _plain_errors():
            connection = connection_for(_props)
            clear_network(connection, _props["vpcId"], _props["seconds"], shared=_props.get("shared", False))
