"""Lists a cluster's CloudWatch alarms."""

from dataclasses import dataclass

from ..protocol import signals
from ..spec.models.cluster import ClusterSpec

PERIOD_SECONDS = 120  # the masters publish about once a minute, so no period is empty


@dataclass(frozen=True)
class Alarm:
    name: str
    meaning: str
    metric: str
    threshold: int
    periods: int = 1  # for which the figure must stay bad
    statistic: str = "Minimum"
    comparison: str = "GreaterThanThreshold"
    is_on_silence: bool = False


def alarms(spec: ClusterSpec) -> list[Alarm]:
    """A roll takes each machine down for a while, and that must not page anybody."""
    late, below = signals.late_backup_minutes(spec.backups.interval_minutes), "LessThanThreshold"
    days = signals.NEAR_EXPIRY_DAYS
    return [
        Alarm("etcd-member-down", "An etcd member is down.", signals.MEMBERS_DOWN, 0, periods=10),
        Alarm("etcd-alarm", "etcd is full or corrupt.", signals.ETCD_ALARMS, 0),
        Alarm("node-not-ready", "A Node is NotReady.", signals.NODES_NOT_READY, 0, periods=10),
        Alarm("backup-late", f"The last backup is over {late} minutes old.", signals.BACKUP_AGE, late),
        Alarm(
            "expiry-near",
            f"A certificate has under {days} days left.",
            signals.DAYS_TO_EXPIRY,
            days,
            statistic="Maximum",
            comparison=below,
        ),
        Alarm(
            "silent",
            "No master reports, so the API may be down.",
            signals.MEMBERS_DOWN,
            1,
            periods=5,
            statistic="SampleCount",
            comparison=below,
            is_on_silence=True,
        ),
    ]
