"""The errors that an operation reports without a traceback."""

from botocore.exceptions import BotoCoreError, ClientError

from ..protocol.errors import Failure


class OperationFailed(Exception):
    """An operation timed out or was refused. The message includes what the machines reported."""


# The errors that come from AWS or the cluster, and not from a bug in Keelson.
OPERATIONAL_ERRORS = (OperationFailed, Failure, BotoCoreError, ClientError)
