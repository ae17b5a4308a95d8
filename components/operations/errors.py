"""The errors that an operation reports without a traceback."""

from collections.abc import Iterable
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from ..protocol.errors import Failure


class OperationFailed(Exception):
    """An operation timed out or was refused. The message includes what the machines reported."""


class Unanswered(OperationFailed):
    """An agent did not answer a request in time."""


class ZoneUnseen(OperationFailed):
    """Some of the machines that were asked for are in a zone about which EC2 doesn't answer."""

    def __init__(self, zones: Iterable[str], seen: list[dict[str, Any]]) -> None:
        self.zones, self.seen = " and ".join(sorted(zones)), seen
        super().__init__(
            f"EC2 can't describe the machines in {self.zones}, so that zone may be impaired. No roll goes on "
            "without seeing them, but groups still heal and scale. Run `pulumi up` once AWS has recovered."
        )


# The errors that come from AWS or the cluster, and not from a bug in Keelson.
OPERATIONAL_ERRORS = (OperationFailed, Failure, BotoCoreError, ClientError)


class Overdue(Exception):
    """A wait or a drain has passed its deadline, or a machine says that it will never boot."""
