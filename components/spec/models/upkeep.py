"""The settings of a cluster's later life: backups, the rotation of keys, repair and monitoring."""

from typing import Any

from . import aws_fields, fields
from .effects import in_place, nothing, refused_if, setting
from .fields import Settings

DAY_MINUTES = 24 * 60
MAX_GENERATION = 99_991_231  # so that a date will do


def _lowering(before: int, after: int) -> str | None:
    if after >= before:
        return None
    return f"can't go down from {before} to {after}: a retired key stays retired. Set it back to {before}"


def _unversioning(before: bool, after: bool) -> str | None:
    return "can't be turned off: S3 never unversions a bucket. Set it back" if before and not after else None


def _counter(keys: str, consequence: str) -> Any:
    effect = in_place(consequence, but=refused_if("it is lowered", _lowering))
    return setting(f"Raise it to replace {keys}.", effect, default=0, ge=0, le=MAX_GENERATION)


class RotationSpec(Settings):
    authorities: fields.Whole = _counter(
        "the cluster's, the front proxy's and etcd's CAs",
        "The CAs are replaced. etcd, the control plane, kubelets and pods with API credentials restart.",
    )
    service_account_key: fields.Whole = _counter(
        "the key that signs service accounts' tokens",
        "The key is replaced. The control plane, kubelets and pods with API credentials restart.",
    )
    secrets_key: fields.Whole = _counter(
        "the key that encrypts Secrets",
        "The key is replaced. API servers restart, and every Secret is rewritten. Nobody loses access.",
    )

    @property
    def generations(self) -> dict[str, int]:
        """The counters by their names in the config, or nothing if all are 0."""
        counters = self.model_dump(by_alias=True)
        return counters if any(counters.values()) else {}


class BackupsSpec(Settings):
    interval_minutes: fields.Whole = setting(
        "Time between etcd backups.",
        in_place("Machines pick up the new schedule."),
        default=60,
        ge=1,
        le=31 * DAY_MINUTES,
    )
    keep: fields.Whole = setting(
        "How many backups to keep.",
        in_place("Backups beyond this number are deleted."),
        default=168,
        ge=1,
        le=100_000,
    )
    keep_after_destroy: fields.Switch = setting(
        "Whether backups, and the keys needed to use them, survive `pulumi destroy`.",
        nothing("Decides whether a destroy deletes the backups."),
        default=True,
    )
    versioned: fields.Switch = setting(
        "Have both buckets keep what is overwritten or deleted, where no machine can erase it.",
        in_place("Both buckets are versioned, for good.", but=refused_if("it is turned off", _unversioning)),
        default=False,
    )
    version_days: fields.Whole = setting(
        "How long an overwritten or deleted object is kept.",
        in_place("Versions older than this are deleted."),
        default=14,
        ge=1,
        le=3650,
    )
    copy_to: aws_fields.BucketUrl = setting(
        "An existing bucket, in any region or account, for a second copy: s3://BUCKET or s3://BUCKET/FOLDER.",
        in_place("Backups and the keys that decrypt their Secrets are copied there. Earlier copies stay."),
        default=None,
    )

    def uses(self, name: str) -> bool:
        return self.versioned or name != "version_days"


class RepairSpec(Settings):
    enabled: fields.Switch = setting(
        "Have the masters replace a worker that stays NotReady.",
        in_place("The masters gain or lose the right to terminate workers."),
        default=False,
    )
    after_minutes: fields.Whole = setting(
        "How long a worker may be NotReady before it is replaced.",
        in_place("The masters pick up the new time."),
        default=10,
        ge=1,
        le=DAY_MINUTES,
    )


class MonitoringSpec(Settings):
    cloud_watch: fields.Switch = setting(
        "Have the masters publish the cluster's health to CloudWatch, and make alarms on it.",
        in_place("The cluster's alarms are made or deleted."),
        default=False,
    )
    alarm_topic_arn: aws_fields.TopicArn = setting(
        "An SNS topic that hears when an alarm begins and ends.",
        in_place("The alarms go to the new topic."),
        default=None,
    )

    def uses(self, name: str) -> bool:
        return self.cloud_watch
