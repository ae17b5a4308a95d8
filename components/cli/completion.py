"""`keelson completion`: the script with which a shell completes Keelson's commands and options."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell. In bash: eval "$(keelson completion bash)"."""
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "keelson", "_KEELSON_COMPLETE").source())
