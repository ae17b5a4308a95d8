"""Decides whether a machine that has just been launched or rebooted takes its group's settled files."""

from ..protocol.machine_files import digest
from ..protocol.settled import Settled
from ..protocol.status import Undone


def should_catch_up(own: str, wanted: str | None, settled: Settled, undone: Undone | None) -> bool:
    """`own` is the digest of the machine's files, and `wanted` that of the files in the stack's config."""
    if own == wanted:  # it may be the launch that is to prove them
        return False
    has_failed_here = undone is not None and undone.files == digest(settled.files)
    return own in settled.sources and not has_failed_here
