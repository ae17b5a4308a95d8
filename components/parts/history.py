"""Has the buckets keep former versions of their objects, and expire those and old audit logs."""

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws

from ..protocol import layout
from ..spec.models.cluster import ClusterSpec
from .component import Component
from .store import Store

Rule = aws.s3.BucketLifecycleConfigurationRuleArgsDict


def keep_history(
    owner: Component, spec: ClusterSpec, store: Store, after: Sequence[pulumi.Resource]
) -> list[pulumi.Resource]:
    """Versioning begins `after` the rolls, since for some minutes S3 may then miss an object that exists."""
    backups, audit, made = spec.backups, spec.security.audit_log, list[pulumi.Resource]()
    own: list[Rule] = []
    kept: list[Rule] = []
    if backups.versioned:
        kept = [_expire_versions("", backups.version_days)]
        # These are rewritten every few seconds. Where two rules overlap, the shorter time counts.
        own = [*kept, *(_expire_versions(key, 1) for key in (layout.REPORTS, layout.REQUESTS, layout.LEASE))]
    if audit.enabled and audit.keep_in_bucket:
        days: Rule = {"id": "audit", "status": "Enabled", "filter": {"prefix": layout.AUDIT_LOGS}}
        kept.append(days | {"expiration": {"days": audit.max_age_days}})
    for name, bucket, rules in (("", store.bucket, own), ("-backups", store.backups, kept)):
        # They stay with a bucket that stays, and go with one that goes.
        opts = owner.child(deleted_with=bucket)
        if rules:
            made.append(
                aws.s3.BucketLifecycleConfiguration(
                    store.part_name + name, bucket=bucket.id, rules=rules, opts=opts
                )
            )
        if backups.versioned:
            made.append(
                aws.s3.BucketVersioning(
                    store.part_name + name,
                    bucket=bucket.id,
                    versioning_configuration={"status": "Enabled"},
                    opts=opts.merge(pulumi.ResourceOptions(depends_on=after)),
                )
            )
    return made


def _expire_versions(prefix: str, days: int) -> Rule:
    return {
        "id": f"versions of {prefix or 'all'}",
        "status": "Enabled",
        "filter": {"prefix": prefix},
        "noncurrent_version_expiration": {"noncurrent_days": days},
        "expiration": {"expired_object_delete_marker": True},
    }
