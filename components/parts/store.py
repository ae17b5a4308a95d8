"""The cluster's bucket, which machines boot from, and the backup bucket, which outlives the cluster."""

import base64
import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pulumi
import pulumi_aws as aws

from ..protocol import layout
from ..render.agent_archive import agent_archive
from ..render.names import Names
from ..render.policies import KEPT_KEYS
from ..spec.models.cluster import ClusterSpec
from .component import Component
from .outputs import as_input
from .pki import Pki

VERSION_1_AGENT = "bc5d4231fdde"  # the start of its archive's hash
WRITTEN_ONCE = ["content"]  # --target can pass by the keys' guard, and no bucket keeps a former version


@dataclass(frozen=True)
class StoreArgs:
    spec: ClusterSpec
    names: Names
    pki: Pki
    api_certificate_key: pulumi.Input[str] | None = None
    secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict)


class Store(Component):
    """Makes both buckets, and puts the agent and the keys in them. S3 makes them private and encrypted."""

    def __init__(self, name: str, args: StoreArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Store", name, opts)
        pki, keep = args.pki, args.spec.backups.keep_after_destroy
        self._protects_keys = protect = args.spec.deletion_protection
        self.bucket = aws.s3.Bucket(
            name,
            bucket=args.names.bucket,
            force_destroy=True,
            tags=args.names.tags,
            opts=self.child(protect=protect),
        )
        self.backups = aws.s3.Bucket(
            f"{name}-backups",
            bucket_prefix=args.names.backup_bucket_prefix,
            force_destroy=not keep,
            tags=args.names.tags,
            opts=self.child(retain_on_delete=keep, protect=protect),
        )
        key = args.spec.security.kms_key_arn
        # An object takes the key that its bucket has when it is written.
        self._keyed = [self._encrypt(name, self.bucket, key, retain=False)] if key else []
        backups_keyed = [self._encrypt(f"{name}-backups", self.backups, key, retain=keep)] if key else []
        archive = agent_archive()
        encoded = base64.b64encode(archive.content).decode()
        # Named by its hash, and left for a roll to delete: a machine or a group's default may still need it.
        self.agent = aws.s3.BucketObjectv2(
            f"{name}-agent-{archive.sha256[:12]}",
            bucket=self.bucket.id,
            key=archive.key,
            content_base64=pulumi.Output.secret(encoded),  # to keep it out of previews
            # Pulumi won't delete a protected object, as version 1's is under deletionProtection. It does
            # replace one whose protection the same update lifts, so this one takes its place by an alias.
            opts=self.child(
                depends_on=self._keyed,
                protect=False,
                retain_on_delete=True,
                delete_before_replace=False,  # machines may boot with the old one until they have rolled
                aliases=[pulumi.Alias(name=f"{name}-agent-{VERSION_1_AGENT}")],
            ),
        )
        self.keys = [self._put_key(key, content) for key, content in pki.private_keys.items()]
        if generation := pki.rotation.authorities:
            document = {"authorities": {kind: pair.certificate for kind, pair in pki.authorities.items()}}
            text = pulumi.Output.json_dumps(document, indent=1, sort_keys=True)
            self.keys.append(
                self.put(self, layout.authorities(generation), text, ignore_changes=WRITTEN_ONCE)
            )
        self.backup_places = [
            pulumi.Output.concat("s3://", self.backups.id),
            *filter(None, [args.spec.backups.copy_to]),
        ]
        if args.spec.api.certificate and args.api_certificate_key:
            pem = pulumi.Output.concat(args.spec.api.certificate.strip(), "\n", args.api_certificate_key)
            self.keys.append(self.put(self, layout.PUBLIC_CERTIFICATE, pulumi.Output.secret(pem)))
        self.keys.append(self._keep_keys(pki, backups_keyed, retain=keep))
        self.secret_versions = {
            name: self._put_secret(name, value, pki) for name, value in args.secrets.items()
        }
        self.register_outputs({"bucket": self.bucket.id, "backupBucket": self.backups.id})

    def put(
        self,
        owner: Component,
        key: str,
        content: pulumi.Input[str],
        after: Iterable[pulumi.Resource] = (),
        **options: Any,
    ) -> aws.s3.BucketObjectv2:
        """Make an object in the cluster's bucket, as a child of `owner`."""
        name = f"{self.part_name}-{key}"
        return aws.s3.BucketObjectv2(
            name,
            bucket=self.bucket.id,
            key=key,
            content=content,
            opts=owner.child(depends_on=[*self._keyed, *after], **options),
        )

    def put_json(
        self, owner: Component, key: str, document: object, after: Iterable[pulumi.Resource] = ()
    ) -> aws.s3.BucketObjectv2:
        return self.put(owner, key, pulumi.Output.json_dumps(document, indent=1, sort_keys=True), after)

    def _put_key(self, key: str, content: pulumi.Output[str]) -> aws.s3.BucketObjectv2:
        options: dict[str, Any] = {"protect": self._protects_keys and key in layout.FIRST_KEYS}
        if key not in layout.FIRST_KEYS and key.startswith(layout.SECRETS_KEY.removesuffix("key")):
            options["retain_on_delete"] = True  # backups need it after the next rotation
        return self.put(self, key, pulumi.Output.secret(content), ignore_changes=WRITTEN_ONCE, **options)

    def _put_secret(self, name: str, value: pulumi.Input[str], pki: Pki) -> pulumi.Output[str]:
        """Store a secret, and return its version. That is keyed, so no guess at the value can be tested."""
        version = pulumi.Output.all(pki.private_keys[layout.SECRETS_KEY], value).apply(
            lambda known: hmac.new(known[0].encode(), known[1].encode(), "sha256").hexdigest()[:12]
        )
        document = pulumi.Output.secret({"value": value, "version": version})
        self.keys.append(self.put_json(self, layout.secret(name), document))
        return pulumi.Output.unsecret(version)

    def _encrypt(self, name: str, bucket: aws.s3.Bucket, key: str, *, retain: bool) -> pulumi.Resource:
        return aws.s3.BucketServerSideEncryptionConfiguration(
            name,
            bucket=bucket.id,
            rules=[
                {
                    "apply_server_side_encryption_by_default": {
                        "sse_algorithm": "aws:kms",
                        "kms_master_key_id": as_input(key),
                    },
                    "bucket_key_enabled": True,  # or each machine's every read would be a request to KMS
                }
            ],
            opts=self.child(retain_on_delete=retain),
        )

    def _keep_keys(self, pki: Pki, after: list[pulumi.Resource], *, retain: bool) -> aws.s3.BucketObjectv2:
        """Put the first generation of each key beside the backups."""
        authorities = {
            name: {"certificate": pair.certificate, "key": pair.key}
            for name, pair in pki.generations[0].items()
        }
        document = {
            "authorities": authorities,
            "serviceAccountKey": pki.private_keys[layout.SERVICE_ACCOUNT_KEY],
            "secretsKey": pki.private_keys[layout.SECRETS_KEY],
        }
        return aws.s3.BucketObjectv2(
            f"{self.part_name}-backups-keys",
            bucket=self.backups.id,
            key=KEPT_KEYS,
            content=pulumi.Output.json_dumps(document, indent=1),  # secret, as its keys are
            opts=self.child(
                retain_on_delete=retain,
                protect=self._protects_keys,
                depends_on=after,
                ignore_changes=WRITTEN_ONCE,
            ),
        )
