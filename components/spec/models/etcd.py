"""The settings of etcd: its clusters, their volumes and hosts, and its options."""

from typing import Literal

from . import fields
from .effects import Baseline, Scope, in_place, refused_if, replaces, restarts, section, setting
from .fields import Settings
from .machines import MAX_VOLUME_GIB, RESIZES_CONTROL_PLANE, MachineSpec

_MODIFIES_VOLUMES = in_place(
    "The members' volumes are modified in use. A value that is removed stays, unless volumeType is set."
)
# An API server's flags list the etcd members that it uses.
_MOVES_ETCD = replaces(Scope.API_SERVERS, RESIZES_CONTROL_PLANE, adds_machines=True)


def _volume_objection(before: int, after: int) -> str | None:
    if after < before:
        return f"can't shrink from {before} to {after} GiB: EBS volumes only grow. Set it back"
    return None


class EtcdClusterSpec(MachineSpec):
    """An etcd cluster. The settings that it inherits apply only if it has dedicated hosts."""

    placement: Literal["masters", "dedicated"] = setting(
        "Where the members run.",
        replaces(
            Scope.API_SERVERS,
            RESIZES_CONTROL_PLANE,
            adds_machines=True,
            but=refused_if(
                "main and events swap places while there are API-server nodes", None, Baseline.COMPLETED
            ),
        ),
        default="masters",
    )
    members: fields.MemberCount = setting(
        "1, 3, 5 or 7 members. Unset: masters.count, or the next odd number.", _MOVES_ETCD, default=None
    )
    volume_size: fields.Whole = setting(
        "The size of each member's volume, in GiB.",
        in_place("The members' volumes grow.", but=refused_if("it shrinks", _volume_objection)),
        default=20,
        ge=1,
        le=MAX_VOLUME_GIB,
    )
    volume_type: fields.VolumeType = setting(
        "The type of each member's volume.", _MODIFIES_VOLUMES, default="gp3"
    )
    volume_iops: fields.OptionalWhole = setting("Its IOPS. Not for gp2.", _MODIFIES_VOLUMES, default=None)
    volume_throughput: fields.OptionalWhole = setting(
        "Its throughput, in MiB/s. Only for gp3.", _MODIFIES_VOLUMES, default=None
    )

    def uses(self, name: str) -> bool:
        return self.placement == "dedicated" or name not in MachineSpec.model_fields


class EventsEtcdSpec(EtcdClusterSpec):
    enabled: fields.Switch = setting(
        "Keep events in an etcd cluster of their own.", _MOVES_ETCD, default=False
    )

    def uses(self, name: str) -> bool:
        return self.enabled and super().uses(name)


class EtcdMetricsSpec(Settings):
    enabled: fields.Switch = setting(
        "Serve metrics to nodes and pods over HTTP: main on port 2383, and events on 2384.",
        restarts(Scope.ETCD_HOSTS),
        default=False,
    )


class EtcdSpec(Settings):
    main: EtcdClusterSpec = section(EtcdClusterSpec, "The cluster that holds Kubernetes' state.")
    events: EventsEtcdSpec = section(EventsEtcdSpec, "The optional cluster for events.")
    metrics: EtcdMetricsSpec = section(EtcdMetricsSpec, "etcd's metrics.")
    options: fields.EtcdOptions = setting(
        "etcd's election-timeout, heartbeat-interval, log-level, max-request-bytes, max-txn-ops, metrics, "
        "quota-backend-bytes and snapshot-count.",
        restarts(Scope.ETCD_HOSTS),
        default={},
    )
