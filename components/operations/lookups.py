"""The questions that a preview asks of AWS. It imports no roll, which would slow every preview."""

import threading
from contextlib import suppress
from functools import cache
from typing import Any

from botocore.exceptions import ClientError

from ..protocol import layout
from ..protocol.bucket import error_code
from ..protocol.instances import Instance
from ..protocol.trust import Trust
from ..spec.changes import Facts
from . import records
from .access import Aws, AwsAccess
from .connection import ClusterConnection
from .engine import say
from .plan import Location, Plan

_signing_in = threading.Lock()


@cache
def _signed_in(access: str, region: str) -> Aws:
    return Aws(AwsAccess.model_validate_json(access), region)


@cache
def _connected(aws: Aws, location: str) -> ClusterConnection:
    return ClusterConnection.to(Location.model_validate_json(location), aws, say)


def connection_for(properties: dict[str, Any]) -> ClusterConnection:
    """Connect to the cluster in a resource's inputs. Its dynamic resources share a sign-in and a lease."""
    location = Location.model_validate(properties["location"])
    access = AwsAccess.model_validate(properties.get("access", {}))
    with _signing_in:
        return _connected(_signed_in(access.model_dump_json(), location.region), location.model_dump_json())


def warm_up(properties: dict[str, Any]) -> None:
    with suppress(Exception):  # whatever needs AWS meets the same failure, and reports it
        aws = connection_for(properties).aws
        for service in ("ec2", "autoscaling"):
            aws.client(service)


def completed_facts(properties: dict[str, Any]) -> Facts | None:
    try:
        return dict(connection_for(properties).bucket.read(records.COMPLETED) or {})
    except ClientError as error:
        if error_code(error) == "NoSuchBucket":
            return None
        raise


def groups_named_in_replace(properties: dict[str, Any]) -> set[str]:
    """Return the control-plane groups whose machine the `replace` setting names."""
    named = properties.get("replace")
    return {m.group for m in connection_for(properties).control_plane() if m.id in named} if named else set()


def control_plane_is_behind(properties: dict[str, Any]) -> bool:
    plan, connection = Plan.model_validate(properties), connection_for(properties)
    if plan.is_paused:
        return False
    if connection.bucket.read(records.CONTROL_PLANE_ROLL) is not None:
        return True
    machines = connection.control_plane()
    return {m.group for m in machines} != plan.groups.keys() or _has_outdated(connection, plan, machines)


def rotation_is_behind(properties: dict[str, Any]) -> bool:
    bucket, wanted = connection_for(properties).bucket, Trust.settled_at(properties["rotation"]).to_document()
    return any(bucket.read(key) != wanted for key in (records.ROTATED, layout.TRUST))


def nodes_are_behind(properties: dict[str, Any], *, is_added: bool = False) -> bool:
    plan, connection = Plan.model_validate(properties), connection_for(properties)
    if plan.is_paused:
        return False
    notes = records.added_group_roll(*plan.workers) if is_added else records.NODE_ROLL
    if connection.bucket.read(notes) is not None:
        return True
    states = connection.fleet.states(plan.groups)
    workers = plan.workers
    bounds = {name: (s.size.minimum, s.size.maximum) for name, s in states.items() if name in workers}
    if bounds != {name: (group.min_size, group.max_size) for name, group in workers.items()}:
        return True
    return _has_outdated(connection, plan, [m for state in states.values() for m in state.machines])


def _has_outdated(connection: ClusterConnection, plan: Plan, machines: list[Instance]) -> bool:
    """True if a machine is outdated. One whose tag is current was changed only by a roll that left notes."""
    launched_otherwise = [machine for machine in machines if not plan.is_current(machine)]
    if not (plan.files and launched_otherwise):
        return bool(launched_otherwise)
    from .standings import Standings

    return bool(Standings(connection, plan).outdated(launched_otherwise))
