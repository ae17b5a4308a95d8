"""Between them, the Makefile's commands run every test, whatever its folder and markers."""

import shlex
import subprocess
from functools import cache
from itertools import compress, product
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MARKERS = ("machines", "slow", "long", "drill")
FOLDERS = {path.parent.relative_to(ROOT) for path in ROOT.glob("tests/**/test_*.py")}
MARKINGS = [set(compress(MARKERS, chosen)) for chosen in product((False, True), repeat=len(MARKERS))]


@cache
def pytest_arguments(target):
    """Return the arguments of each pytest command that `make TARGET` runs."""
    make = ["make", "--dry-run", "--old-file=setup", target, "DRILL="]
    recipe = subprocess.run(make, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    lines = [line for line in recipe.splitlines() if "bin/pytest" in line]
    return [shlex.split(line.partition("bin/pytest")[2].partition(";")[0]) for line in lines]


def selects(arguments, folder, markers):
    paths = [word for word in arguments if word.startswith("tests/")] or ["tests"]
    ignored = [word.removeprefix("--ignore=") for word in arguments if word.startswith("--ignore=")]
    # A marker expression is also a Python expression.
    marked = eval(
        arguments[arguments.index("-m") + 1], {name: name in markers for name in (*MARKERS, "simulation")}
    )
    return marked and any(map(folder.is_relative_to, paths)) and not any(map(folder.is_relative_to, ignored))


def runs(target, folder, markers):
    return sum(selects(arguments, folder, markers) for arguments in pytest_arguments(target))


def test_make_drills_runs_all_that_make_test_leaves_out():
    for folder, markers in product(FOLDERS, MARKINGS):
        assert runs("test", folder, markers) == (0 if "long" in markers else 1), (folder, markers)
        assert runs("test", folder, markers) or runs("drills", folder, markers), (folder, markers)


@pytest.mark.parametrize("markers", MARKINGS, ids=lambda markers: "+".join(sorted(markers)))
def test_make_quick_runs_all_that_is_neither_slow_nor_boots_machines(markers):
    for folder in FOLDERS - {Path("tests/cluster")}:
        assert runs("quick", folder, markers) == (markers <= {"drill"}), folder


def test_make_drills_runs_the_simulation_once():
    assert runs("drills", Path("tests/faults"), {"long", "simulation"}) == 1
