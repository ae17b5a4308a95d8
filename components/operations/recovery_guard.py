"""Refuses, before anything is created, a `restoreFrom` that would fail or harm another cluster."""

from typing import Any

from botocore.exceptions import ClientError

from ..protocol.bucket import error_code
from . import recovery
from .engine import tell, warn
from .errors import OperationFailed
from .lookups import connection_for


def recovery_refusals(olds: dict[str, Any], news: dict[str, Any], *, may_be_preview: bool) -> list[str]:
    """Judge the Guard's inputs. A role for previews may read less, so its check leaves that to the update."""
    connection, wanted = connection_for(news), recovery.Recovery.model_validate(news["recovery"])
    refused: list[str] = []
    try:
        if not olds:
            refused += recovery.remains(connection, wanted)
        elif not recovery.is_open(connection):
            if may_be_preview and olds.get("recovery", {}).get("url") != wanted.url:
                warn(f"{recovery.PATH} has no effect on a running cluster. See `keelson etcd restore`.")
            return []
        issuers = recovery.check(connection, wanted).found.issuers
    except (recovery.Unreadable, ClientError) as error:
        if isinstance(error, ClientError) and error_code(error) not in recovery.DENIED:
            raise
        if not may_be_preview:
            return [*refused, str(error)]
        warn(f"{recovery.PATH} is checked when the update begins, since this identity can't: {error}")
    except OperationFailed as failure:
        refused += str(failure).splitlines()
    else:
        if may_be_preview and not refused:
            tell(f"The cluster begins from {wanted.url}, with new CAs and a new service-account key.")
            if others := issuers - {connection.names.issuer}:
                warn(
                    f"The backup is of another cluster, whose issuer is {min(others)}. All its workloads "
                    "start here too, with the credentials in their Secrets."
                )
    return refused
