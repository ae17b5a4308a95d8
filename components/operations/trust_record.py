"""Reads and mends the bucket's record of rotations, and logs in to the API at whichever stage that names."""

from datetime import timedelta

from ..plan.rotation import Holder, following, latest
from ..protocol import keyring, layout
from ..protocol.instances import Instance
from ..protocol.status import Phase, Status
from ..protocol.trust import KINDS, Trust
from ..protocol.version import ROTATING_VERSION
from . import records, recovery
from .batches import in_parallel
from .connection import ClusterConnection
from .errors import OperationFailed
from .logins import issue_login, signing_authority
from .plan import Credentials, Plan

LOGIN_LIFETIME = timedelta(days=7)  # longer than any roll, and void once the rotation has ended


def holders(connection: ClusterConnection, machines: list[Instance]) -> tuple[Holder, ...]:
    """Return what each machine says of its keys. One that AWS is taking away is left out."""
    statuses = zip(machines, in_parallel(connection.agents.status, machines), strict=True)
    return tuple(
        _holder(one, status) for one, status in statuses if not (status and status.phase == Phase.LEAVING)
    )


def _holder(machine: Instance, status: Status | None) -> Holder:
    if status is None:
        return Holder(machine, None)
    can_rotate = status.protocol >= ROTATING_VERSION
    has_booted = status.phase == Phase.READY and not status.is_changing
    return Holder(machine, status.trust if can_rotate else Trust(), has_booted, can_rotate=can_rotate)


def mend(connection: ClusterConnection, wanted: Trust) -> Trust:
    """Write the record if it is missing or old, and return it. No machine can boot without it."""
    bucket, record = connection.bucket, keyring.recorded_trust(connection.bucket)
    machines = connection.control_plane()
    trust = latest(record, holders(connection, machines))
    if trust is None:
        if connection.agents.inspect(machines).keys() != set(machines):
            raise OperationFailed(
                f"The bucket has lost {layout.TRUST}, and no machine of the control plane says which keys "
                "it holds. Reboot those that are silent, and run `pulumi up` again."
            )
        trust = wanted if recovery.is_open(connection) else following(_last_reached(connection), wanted)
    trust = trust.merged(_last_reached(connection))
    if trust != record:
        bucket.write(layout.TRUST, trust.to_document())
    return trust


def _last_reached(connection: ClusterConnection) -> Trust:
    """Return where the last rotation ended. If nothing tells more, the next begins again from there."""
    facts, note = connection.bucket.read(records.COMPLETED) or {}, connection.bucket.read(records.ROTATED)
    completed = Trust.settled_at({kind: facts.get(f"rotation.{kind}", 0) for kind in KINDS})
    return completed.merged(Trust.from_document(note)) if note else completed


def credentials(connection: ClusterConnection, plan: Plan, trust: Trust) -> Credentials:
    """Return a login that every API server takes now. The plan's own is of the CA that is wanted."""
    if trust.authorities == Trust.settled_at(plan.rotation).authorities:
        return plan.credentials
    bundle, signer, key = signing_authority(connection.bucket, trust)
    certificate, own_key = issue_login("keelson:operator", "system:masters", LOGIN_LIFETIME, signer, key)
    return Credentials(authority=bundle, certificate=certificate, key=own_key)
