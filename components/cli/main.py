"""The keelson command."""

import gc
from functools import cache
from importlib import import_module

import click

COMMANDS = (
    "check",
    "completion",
    "diff",
    "doctor",
    "downloads",
    "etcd",
    "import-kops",
    "init",
    "kubeconfig",
    "logs",
    "outdated",
    "policy",
    "pr",
    "render",
    "schema",
    "state",
    "status",
    "verify",
)


class LazyCommands(click.Group):
    """Imports each command's module only when it is used, so that `check` starts without AWS's SDK."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name.replace("-", "_")) if cmd_name in COMMANDS else None


@cache
def _load(name: str) -> click.Command:
    """Import a command with garbage collection off, which would only add a tenth to the time of `check`."""
    gc.disable()
    try:
        command: click.Command = getattr(import_module(f".{name}", __package__), name)
    finally:
        gc.freeze()
        gc.enable()
    return command


@click.group(cls=LazyCommands)
@click.version_option(package_name="keelson", message="keelson %(version)s")
def main() -> None:
    """Checks and inspects Keelson stacks. Changes are made by `pulumi up`."""
