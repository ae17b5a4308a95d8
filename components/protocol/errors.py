"""The errors that the agent expects, and reports without a traceback."""


class Failure(Exception):
    """An error that a retry may overcome. `unit` names the systemd service whose log tells more."""

    def __init__(self, message: str, unit: str | None = None) -> None:
        super().__init__(message)
        self.unit = unit


class PermanentFailure(Failure):
    """An error that no retry will overcome, so the operator stops waiting at once."""
