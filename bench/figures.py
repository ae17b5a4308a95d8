"""Holds a benchmark's results, and formats them as a table."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

import click

from pulumi_keelson.cli.table import table


class Unmeasured(Exception):
    """Raised when a benchmark has no result, because something that it ran has failed."""


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    floor_name: str
    floor: float
    unit: str
    target: float | None  # the highest ratio that meets it

    @property
    def is_met(self) -> bool:
        return self.target is None or self.value <= self.target * self.floor

    def cells(self) -> tuple[str, ...]:
        ratio = f"{self.value / self.floor:.2f}x" if self.floor else "-"
        value, floor = (f"{_rounded(number)} {self.unit}".strip() for number in (self.value, self.floor))
        judged = (
            ("-", "-") if self.target is None else (f"{self.target:g}x", "met" if self.is_met else "MISSED")
        )
        return (self.what, value, self.floor_name, floor, ratio, *judged)


def middle_of(rounds: list[list[Figure]]) -> list[Figure]:
    """Return each figure from the round with the median ratio, so that it keeps that round's floor."""
    ranked = (
        sorted(same, key=lambda figure: figure.value / figure.floor) for same in zip(*rounds, strict=True)
    )
    return [same[len(same) // 2] for same in ranked]


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def report(figures: list[Figure]) -> str:
    headings = ("MEASURE", "FIGURE", "HELD AGAINST", "FLOOR", "RATIO", "TARGET", "VERDICT")
    return table(headings, [figure.cells() for figure in figures])


def hardware() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    details = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in details if line.startswith("model name")]
    cores, model = len(os.sched_getaffinity(0)), next(iter(models), platform.machine())
    return (
        f"{cores} cores of {model}, {memory:.0f} GiB, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def say(text: str) -> None:
    click.echo(f"  {text}", err=True)
