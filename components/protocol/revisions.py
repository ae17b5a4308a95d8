"""Reads the revision in an instance's tag. With `updates.inPlace` it has two parts, and otherwise one."""

SEPARATOR = "-"


def joined(launch: str, files: str) -> str:
    return launch + SEPARATOR + files


def launch_part(revision: str) -> str:
    """Return the digest of what only a launch can change."""
    return revision.partition(SEPARATOR)[0]


def files_part(revision: str) -> str:
    """Return the digest of the machine's files at its launch, or "" if it can't be changed in place."""
    return revision.partition(SEPARATOR)[2]
