"""Reaches a cluster's bucket, machines and agents through AWS alone, without the Kubernetes API."""

from functools import cached_property, partial

from ..plan.quorum import Survey
from ..protocol.bucket import Bucket
from ..protocol.instances import Instance
from ..protocol.lease import FencedBucket, Lease
from ..protocol.status import Phase, Status
from ..render.names import Names
from .access import Aws
from .agents import Agents
from .batches import in_parallel
from .fleet import Fleet
from .mailboxes import withdraw_leased_requests
from .plan import Location
from .waiting import Pending, Say


class ClusterConnection:
    def __init__(self, aws: Aws, names: Names, say: Say) -> None:
        self.aws = aws
        self.names = names
        self.say = say
        unfenced = Bucket(aws.client("s3"), names.bucket)
        self.lease = Lease(unfenced, say, on_taken=partial(withdraw_leased_requests, unfenced))
        self.bucket: Bucket = FencedBucket(unfenced.client, names.bucket, self.lease.check)
        self.agents = Agents(self.bucket, lambda: self.lease.is_held)

    @classmethod
    def to(cls, location: Location, aws: Aws, say: Say) -> "ClusterConnection":
        aws.assert_account(location.account)
        return cls(aws, Names(location.cluster, location.region, location.account), say)

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.aws, self.names, self.say, self.lease.check)

    def control_plane(self) -> list[Instance]:
        return self.fleet.control_plane()

    def survey(self) -> Survey:
        """Ask every control-plane machine for the health of its etcd members and API server."""
        return Survey(self.agents.inspect(self.control_plane()))

    def booting(self, machines: list[Instance]) -> dict[str, Pending]:
        """Return what each machine that hasn't finished its boot is doing."""
        statuses = zip(machines, in_parallel(self.agents.status, machines), strict=True)
        return {
            str(m): self._booting(m, status)
            for m, status in statuses
            if not status or status.phase != Phase.READY or status.is_changing
        }

    def _booting(self, machine: Instance, status: Status | None) -> Pending:
        if not status:
            return Pending(
                "starting",
                lambda: ["Its agent has not reported. Its console:", *self.fleet.console(machine)],
            )
        if status.phase == Phase.HALTED:
            return Pending("halted by an interrupted roll")
        failure = status.failure
        if not failure:
            return Pending(status.step or "starting", lambda: self.fleet.console(machine))
        is_final = failure.is_permanent and not status.is_changing  # which it will undo
        details = [f"Its failing step: {status.step}", failure.message, "Its log:", *failure.log]
        return Pending(f"{status.step} (trying again)", lambda: details, is_final)
