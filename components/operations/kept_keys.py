"""Keeps the keys that encrypt Secrets beside the backups and their copy, and reads them from there."""

import json
from collections.abc import Iterable
from dataclasses import asdict

from botocore.exceptions import ClientError

from ..protocol import keyring, layout
from ..protocol.bucket import Bucket, error_code, split_url
from ..protocol.keyring import SecretsKey
from ..render.policies import KEPT_KEYS
from .connection import ClusterConnection
from .errors import OperationFailed


def keep_secrets_keys(connection: ClusterConnection, places: Iterable[str]) -> None:
    """Put every Secrets key that the cluster has had in each of these s3:// folders."""
    keys = keyring.secrets_keys(connection.bucket)
    for place in places:
        name, folder = split_url(f"{place}/{layout.KEPT_SECRETS_KEYS}")
        try:
            for key in keys:
                Bucket(connection.bucket.client, name).write(folder + key.file_name, asdict(key))
        except ClientError as error:
            raise OperationFailed(
                f"The keys that backups need can't be written to {place} ({error_code(error)}). If that is "
                "backups.copyTo, the bucket must exist, and its policy must let this identity put objects."
            ) from None


def keys_beside(bucket: Bucket, folder: str) -> list[SecretsKey]:
    """Return the Secrets keys in a backup bucket, version 1's too, or in a folder of a copy."""
    kept = folder + layout.KEPT_SECRETS_KEYS
    try:
        found = {SecretsKey(**bucket.read(kept + name)) for name in bucket.names(kept)}
        if first := bucket.read(folder + KEPT_KEYS):
            found.add(SecretsKey.of_generation(0, first["secretsKey"]))
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise OperationFailed(
            f"s3://{bucket.name}/{folder} has a damaged {KEPT_KEYS}, or a file in {layout.KEPT_SECRETS_KEYS} "
            "that is no key. Put back an earlier version, or remove it."
        ) from None
    return sorted(found)
