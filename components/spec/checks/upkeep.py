"""Checks the settings of backups, rotation, repair and monitoring."""

from ..findings import Report
from ..models.cluster import ClusterSpec
from .iam import check_arn
from .unused import warn_unused


def check_upkeep(spec: ClusterSpec, report: Report) -> None:
    backups, monitoring = spec.backups, spec.monitoring
    if not spec.repair.enabled:
        warn_unused("repair", spec.repair, "repair.enabled is false", "repair.enabled", report)
    if "version_days" in backups.model_fields_set and not backups.versioned:
        why = "has no effect while backups.versioned is false"
        report.warn("backups.versionDays", why, ["backups.versioned"])
    if not monitoring.cloud_watch:
        warn_unused(
            "monitoring", monitoring, "monitoring.cloudWatch is false", "monitoring.cloudWatch", report
        )
    if monitoring.alarm_topic_arn:
        check_arn(spec, "monitoring.alarmTopicArn", monitoring.alarm_topic_arn, report)
    if spec.rotation.secrets_key and not spec.security.encrypt_secrets:
        why = "protects nothing while security.encryptSecrets is false"
        report.warn("rotation.secretsKey", why, ["security.encryptSecrets"])
