"""Runs the named benchmarks, or all of them: python -m bench [NAME...]"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from . import commands, counts, groups, pace, preview, restart, worker_boot
from .figures import Figure, Unmeasured, hardware, report
from .ha import Ha
from .sandbox import Sandbox

# In the order in which they run, which lets three of them share a cluster.
NAMES = ("commands", "requests", "pace", "groups", "up", "upkeep", "roll", "restart", "boot", "preview")


def _benchmarks(sandbox: Sandbox) -> dict[str, Callable[[], list[Figure]]]:
    ha = Ha(sandbox)
    return {
        "commands": lambda: commands.measure(sandbox.folder),
        "requests": counts.measure,
        "pace": pace.measure,
        "groups": lambda: groups.measure(sandbox),
        "up": ha.boot,
        "upkeep": ha.upkeep,
        "roll": ha.roll,
        "restart": lambda: restart.measure(sandbox),
        "boot": lambda: worker_boot.measure(sandbox),
        "preview": lambda: preview.measure(sandbox),
    }


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    """Measure each figure beside its floor. Exits with 1 if a target is missed or a benchmark fails."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    load, started = os.getloadavg()[0], time.monotonic()
    figures, failed = [], []
    with TemporaryDirectory(prefix="keelson-bench-") as folder:
        sandbox = Sandbox(Path(folder))
        try:
            for name, measure in _benchmarks(sandbox).items():
                if name in (names or NAMES):
                    click.echo(f"{name} (at {time.monotonic() - started:.0f} s)", err=True)
                    try:
                        figures += measure()
                    except Unmeasured as failure:
                        click.echo(failure, err=True)
                        failed.append(name)
        finally:
            sandbox.stop()
    click.echo(f"\n{report(figures)}\n\n{hardware()}.")
    click.echo(f"It took {time.monotonic() - started:.0f} s, and the load was {load:.1f} when it began.")
    if failed:
        click.echo(f"Not measured: {', '.join(failed)}.")
    sys.exit(1 if failed or not all(figure.is_met for figure in figures) else 0)


main(prog_name="python -m bench")
