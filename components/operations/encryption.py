"""Rewrites every Secret after security.encryptSecrets or the key has changed."""

from ..protocol.bucket import Bucket
from ..protocol.kube_api import ApiFailure
from . import records
from .batches import batches, in_parallel
from .errors import OperationFailed
from .monitor import ClusterMonitor

BATCH = 100  # also a page, which at 1 MiB a Secret must fit in memory


def note_setting(bucket: Bucket, encrypts: bool | None) -> None:
    """Record that Secrets need rewriting, if the setting has changed.

    This comes before any API server has the setting, since a change that fails and is reverted also leaves
    Secrets in both forms.
    """
    if encrypts is not None and (bucket.read(records.SECRETS) or {}).get("encrypts") != encrypts:
        bucket.write(records.SECRETS, {"encrypts": encrypts, "after": "", "done": False})


def rewrite_secrets(monitor: ClusterMonitor) -> None:
    encrypts = monitor.plan.encrypts_secrets
    note_setting(monitor.connection.bucket, encrypts)
    if encrypts is not None:
        _rewrite(monitor, records.SECRETS, "encrypted" if encrypts else "decrypted")


def rewrite_for_key(monitor: ClusterMonitor, generation: int) -> None:
    """Store every Secret under this generation of the key, which all API servers must use by now."""
    bucket = monitor.connection.bucket
    if (bucket.read(records.SECRETS_KEY) or {}).get("generation") != generation:
        bucket.write(records.SECRETS_KEY, {"generation": generation, "after": "", "done": False})
    _rewrite(monitor, records.SECRETS_KEY, "rewritten")


def _rewrite(monitor: ClusterMonitor, note: str, outcome: str) -> None:
    """Send each Secret an empty patch, which makes the API server store it in the current form."""
    bucket = monitor.connection.bucket
    if (record := bucket.read(note))["done"]:
        return

    def rewrite(path: str) -> None:
        monitor.api.send("PATCH", path, {}, tolerate=(404,))

    listed = (secret["metadata"] for secret in monitor.api.each("/api/v1/secrets", page_size=BATCH))
    paths = sorted(f"/api/v1/namespaces/{found['namespace']}/secrets/{found['name']}" for found in listed)
    left = [path for path in paths if path > record["after"]]
    done = len(paths) - len(left)
    for batch in batches(left, BATCH):
        try:
            in_parallel(rewrite, batch)
        except ApiFailure as failure:
            raise OperationFailed(
                f"A Secret could not be rewritten: {failure}\nRun `pulumi up` again to go on from there."
            ) from None
        bucket.write(note, record | {"after": batch[-1]})
        done += len(batch)
        monitor.connection.say(f"Secrets: {done} of {len(paths)} {outcome}")
    bucket.write(note, record | {"after": "", "done": True})
