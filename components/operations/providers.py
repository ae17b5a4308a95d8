"""The dynamic providers. Users' state names this module and these classes, so they never move."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from botocore.exceptions import ClientError
from pulumi.dynamic import CheckFailure, CheckResult, CreateResult, DiffResult, ResourceProvider, UpdateResult

from ..agent.bucket import error_code
from ..render.roll_order import lone_machines_to_replace
from ..spec import changes
from ..spec.topology import Role
from . import records
from .access import AwsAccess
from .cluster_api import connect
from .control_plane_roll import ControlPlaneRoll
from .engine import ending_with_pulumi, say, warn
from .errors import SETBACKS, OperationFailed
from .health import Health, is_current
from .leftovers import clear_network
from .link import Link
from .node_roll import NodeRoll
from .plan import Location, Plan

Properties = dict[str, Any]


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The SDK reports whatever a provider raises with its traceback."""
    try:
        yield
    except SETBACKS as error:
        sys.tracebacklimit = 0
        raise OperationFailed(str(error)) from None


def _link(properties: Properties) -> Link:
    access = AwsAccess.model_validate(properties.get("access", {}))
    return Link.to(Location.model_validate(properties["location"]), access, say)


@contextmanager
def _rolling(properties: Properties) -> Iterator[Health]:
    plan, private = Plan.model_validate(properties), TemporaryDirectory(prefix="keelson-")
    with private as folder, ending_with_pulumi(private.cleanup):
        yield Health(_link(properties), plan, connect(plan, Path(folder)))


def _whole_numbers(value: Any) -> Any:
    """Pulumi carries every number as a float."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _Provider(ResourceProvider):
    """Holds its inputs as its outputs, and is updated, never replaced."""

    serialize_as_secret_always = False

    def act(self, properties: Properties) -> None:
        pass

    def is_behind(self, properties: Properties) -> bool:
        return False

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(props["location"]["cluster"], self.update("", {}, props).outs)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        with _plain_errors():
            self.act(_news)
        return UpdateResult(_news)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        with _plain_errors():
            return DiffResult(changes=_olds != _news or self.is_behind(_news), replaces=[])


class GuardProvider(_Provider):
    def check(self, _olds: Properties, _news: Properties) -> CheckResult:
        """Judges by the last change that completed, so that one which failed can be reverted."""
        if not _olds:
            return CheckResult(_news, [])
        before, after = _whole_numbers(_olds["facts"]), _whole_numbers(_news["facts"])
        refused = changes.identity_refusals(before, after)
        if not refused:
            with _plain_errors():
                completed = self._completed(_link(_news | {"location": _olds["location"]}))
            refused = changes.refusals(completed, after) if completed else []
            refused += [found for found in changes.irreversible(before, after) if found not in refused]
        return CheckResult(_news, [CheckFailure("", str(finding)) for finding in refused])

    def _completed(self, link: Link) -> changes.Facts | None:
        try:
            return dict(link.bucket.read(records.COMPLETED) or {})
        except ClientError as error:
            if error_code(error) == "NoSuchBucket":
                return None
            raise


class ControlPlaneRollProvider(_Provider):
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        result = super().diff(_id, _olds, _news)
        if result.changes and (alone := lone_machines_to_replace(_olds, _news)):
            warn(f"Nothing stands in for {' and '.join(alone)}: the API will be down while it is replaced.")
        return result

    def act(self, properties: Properties) -> None:
        with _rolling(properties) as health:
            ControlPlaneRoll(health).run()

    def is_behind(self, properties: Properties) -> bool:
        plan, link = Plan.model_validate(properties), _link(properties)
        machines = link.control_plane()
        if link.bucket.read(records.CONTROL_PLANE_ROLL) is not None:
            return True
        return {m.group for m in machines} != plan.groups.keys() or not all(
            is_current(plan, m) for m in machines
        )


class NodeRollProvider(_Provider):
    def act(self, properties: Properties) -> None:
        with _rolling(properties) as health:
            NodeRoll(health).run(_whole_numbers(properties["facts"]))

    def is_behind(self, properties: Properties) -> bool:
        plan, link = Plan.model_validate(properties), _link(properties)
        if link.bucket.read(records.NODE_ROLL) is not None:
            return True
        workers = {name: group for name, group in plan.groups.items() if group.role is Role.WORKER}
        bounds = {
            name: (size.minimum, size.maximum) for name, size in link.fleet.sizes(list(workers)).items()
        }
        if bounds != {name: (group.min_size, group.max_size) for name, group in workers.items()}:
            return True
        return not all(is_current(plan, machine) for machine in link.fleet.machines())


class FirstVersionsProvider(_Provider):
    def act(self, properties: Properties) -> None:
        fleet, templates = _link(properties).fleet, _whole_numbers(properties["templates"])
        for group in templates.keys() - fleet.sizes(list(templates)).keys():
            fleet.pin(templates[group]["id"], templates[group]["version"])


class LeftoversProvider(_Provider):
    def delete(self, _id: str, _props: Properties) -> None:
        with _plain_errors():
            clear_network(_link(_props), _props["vpcId"], _props["seconds"])
