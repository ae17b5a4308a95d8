"""Records what a release promises, for the tests in tests/upgrade/. See docs/compatibility.md.

python -m tools.record_release v1 --machines
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tests.cluster.rehearsal import Rehearsal
from tests.upgrade import checkpoint, engine, interface, library, state
from tests.upgrade.releases import RELEASES, ROOT, check_out, recording


def write(file: Path, document: object, levels: int = 1, *, in_order: bool = False) -> None:
    """Writes JSON with one line for each entry of the first `levels` levels, so that it diffs well."""

    def text(value: object, levels: int) -> str:
        if not (levels and value and isinstance(value, dict)):
            return json.dumps(value, sort_keys=True)
        keys = value if in_order else sorted(value)
        lines = (f"{json.dumps(key)}: {text(value[key], levels - 1)}" for key in keys)
        return "{\n" + ",\n".join(lines) + "\n}"

    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text(document, levels) + "\n")
    click.echo(f"wrote {file.relative_to(ROOT)}")


def copy_projects(source: Path, projects: Path) -> None:
    """Copies the release's own project and its examples. Projects that were written by hand stay."""
    shutil.copytree(source / "stacks", projects / "shipped/stacks", dirs_exist_ok=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(source / name, projects / "shipped")
    shutil.copytree(source / "examples", projects, dirs_exist_ok=True)


def describe(source: Path, target: Path) -> None:
    """Describes the Keelson that this process imports, which must be the one in `source`."""
    import pulumi_keelson

    if not Path(pulumi_keelson.__file__).resolve().is_relative_to(source.resolve()):
        raise click.ClickException(f"Python imports {pulumi_keelson.__file__}, which is not the release's.")
    for stack in engine.stacks_in(target / "projects"):
        run = engine.run(stack)
        write(target / f"state/{stack}.json", state.summary(run), levels=2)
        if str(stack) == state.PROVIDERS_STACK:
            write(target / "providers.json", state.dynamic_inputs(run), levels=3)
    write(target / "library.json", library.describe())
    write(target / "commands.json", interface.commands(source))
    write(target / "config-keys.json", interface.config_keys(source))
    with tempfile.TemporaryDirectory() as folder:
        write(target / "json-keys.json", interface.json_keys(source, Path(folder)))


def record_checkpoint(release: str, folder: Path) -> None:
    """Has the release build a stack in the sandbox, and keeps Pulumi's own state of it."""
    rehearsal, target = Rehearsal(folder), recording(release)
    try:
        with checkpoint.installed(rehearsal, release, folder / "release"):
            click.echo(f"Building {checkpoint.STACK} in the sandbox. Pulumi logs to {rehearsal.log}.")
            checkpoint.begin(rehearsal, release, checkpoint.STACK)
            rehearsal.up()
            write(target / "checkpoint.json", checkpoint.exported(rehearsal), levels=2, in_order=True)
            write(target / "sandbox-keys.json", checkpoint.status_keys(rehearsal))
    finally:
        rehearsal.stop()


@click.command(help=__doc__)
@click.argument("release", type=click.Choice(list(RELEASES)))
@click.option("--machines", is_flag=True, help="Also build a cluster, and record its state. Needs root.")
@click.option("--source", type=click.Path(path_type=Path), hidden=True)
def main(release: str, machines: bool, source: Path | None) -> None:
    if source:
        describe(source, recording(release))
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            variables = check_out(release, folder)
        except LookupError as error:
            raise click.ClickException(str(error)) from None
        (folder / "imports/keelson_sandbox").symlink_to(folder / "sandbox")  # for its commands
        copy_projects(folder, recording(release) / "projects")
        again = [sys.executable, "-m", "tools.record_release", release, "--source", name]
        if code := subprocess.run(again, cwd=ROOT, env=os.environ | variables).returncode:
            sys.exit(code)
        if machines:
            record_checkpoint(release, folder / "rehearsal")


if __name__ == "__main__":
    main()
