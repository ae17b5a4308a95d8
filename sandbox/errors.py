"""Defines the error that the command line reports without a traceback."""


class SandboxError(Exception):
    """An error whose message says what went wrong and what to do about it."""
