"""How the agent's work fails."""


class Failure(Exception):
    """Something isn't so yet; trying again may help. `unit` is the service whose log tells more."""

    def __init__(self, message: str, unit: str | None = None) -> None:
        super().__init__(message)
        self.unit = unit


class PermanentFailure(Failure):
    """Trying again won't help, so the operator need not wait out its deadline."""
