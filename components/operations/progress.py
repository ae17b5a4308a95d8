"""Tells how many machines of a roll are done, and estimates the time that is left."""

import time


class Progress:
    def __init__(self) -> None:
        self._total, self._started = 0, 0.0

    def text(self, left: int) -> str:
        """Describe the roll, given how many machines are still outdated. The first call starts the clock."""
        if not self._total:
            self._started = time.monotonic()
        self._total = max(self._total, left)
        done = self._total - left
        said = f"{done} of {self._total} done"
        if not (done and left):
            return said
        seconds = (time.monotonic() - self._started) / done * left
        return f"{said}, about {f'{seconds / 60:.0f} min' if seconds >= 90 else f'{seconds:.0f} s'} left"
