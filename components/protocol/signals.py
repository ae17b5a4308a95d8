"""The figures that masters publish to CloudWatch, and the limits that alarms and `keelson status` share."""

NAMESPACE, DIMENSION = "Keelson", "Cluster"

MEMBERS_DOWN = "EtcdMembersDown"
ETCD_ALARMS = "EtcdAlarms"
NODES_NOT_READY = "NodesNotReady"
BACKUP_AGE = "BackupAgeMinutes"
DAYS_TO_EXPIRY = "DaysToExpiry"

NEAR_EXPIRY_DAYS = 30  # a kubelet renews with a tenth of its year left, at the latest


def late_backup_minutes(interval: int) -> int:
    """Return the age past which the last backup is late. A large one may take half an hour."""
    return interval + min(30, max(5, interval))
