"""The entry point of keelson-sandbox. It checks the host and fetches the emulator when need be."""

import sys
from importlib.util import find_spec

import click

from . import cli, lifecycle
from .errors import SandboxError

# These start Pulumi's providers, which use the emulator's packages too.
OPERATOR_COMMANDS = ("run", "shell", "env")


def main() -> None:
    try:
        _prepare(*sys.argv[1:])
    except SandboxError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    cli.main()


def _prepare(command: str = "", *arguments: str) -> None:
    # The imports are late, so that `run` starts at once.
    if command == "start" and _would_start(arguments):
        from . import emulator_install, host_check

        if not lifecycle.running() and not host_check.check(host_check.Host(), "start"):
            sys.exit(1)
        emulator_install.ensure()
    elif command in OPERATOR_COMMANDS and not find_spec("moto") and lifecycle.running():
        from . import emulator_install

        emulator_install.ensure()


def _would_start(arguments: tuple[str, ...]) -> bool:
    """Return False if `start` would only print its help, or refuse these arguments."""
    try:
        cli.main.commands["start"].make_context("start", list(arguments), help_option_names=[])
    except click.UsageError:
        return False
    return True
