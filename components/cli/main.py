"""The keelson command."""

from importlib import import_module

import click

COMMANDS = (
    "check",
    "diff",
    "downloads",
    "etcd",
    "import-kops",
    "init",
    "kubeconfig",
    "pr",
    "render",
    "schema",
    "status",
)


class LazyCommands(click.Group):
    """Each command is in the module of its name, imported on use: `check` must start without AWS's SDK."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f".{name}", __package__), name)
        return command


@click.group(cls=LazyCommands)
def main() -> None:
    """Checks and inspects Keelson stacks. Changes are made by `pulumi up`."""
