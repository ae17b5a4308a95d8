"""Has every Secret stored anew once security.encryptSecrets has changed."""

from ..protocol.bucket import Bucket
from ..protocol.kube_api import ApiFailure
from . import records
from .batches import batches, in_parallel
from .errors import OperationFailed
from .monitor import ClusterMonitor

BATCH = 100  # also a page, which at 1 MiB a Secret must fit in memory


def note_setting(bucket: Bucket, encrypts: bool | None) -> None:
    """Before the API servers take it: a change that fails and is reverted leaves Secrets mixed too."""
    if encrypts is not None and (bucket.read(records.SECRETS) or {}).get("encrypts") != encrypts:
        bucket.write(records.SECRETS, {"encrypts": encrypts, "after": "", "done": False})


def rewrite_secrets(monitor: ClusterMonitor) -> None:
    """An empty patch changes nothing, but the API server stores again what it read in a former form."""
    bucket, encrypts = monitor.connection.bucket, monitor.plan.encrypts_secrets
    note_setting(bucket, encrypts)
    if encrypts is None or (record := bucket.read(records.SECRETS))["done"]:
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
                f"A Secret could not be stored anew: {failure}\nRun `pulumi up` again to go on from there."
            ) from None
        bucket.write(records.SECRETS, record | {"after": batch[-1]})
        done += len(batch)
        monitor.connection.say(f"Secrets: {done} of {len(paths)} {'encrypted' if encrypts else 'decrypted'}")
    bucket.write(records.SECRETS, record | {"after": "", "done": True})
