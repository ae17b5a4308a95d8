"""How an operation fails."""

from botocore.exceptions import BotoCoreError, ClientError

from ..protocol.errors import Failure


class OperationFailed(Exception):
    """Says what was waited for or refused, and what the machines concerned had to say."""


# Whatever the world can do to an operation, as against a fault in the code.
OPERATIONAL_ERRORS = (OperationFailed, Failure, BotoCoreError, ClientError)
