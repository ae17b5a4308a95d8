"""Runs and times commands."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile

from .figures import Unmeasured

ROOT = Path(__file__).parents[1]
SCRIPTS = Path(sys.executable).parent
DEADLINE_SECONDS = 2400

Command = Sequence[str | Path]
Runner = Callable[[Command], object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def run(
    command: Command, folder: Path = ROOT, variables: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    # An installed package has its bytecode, so the first run may write it.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    shown = shlex.join(map(str, command))[:300]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**inherited, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Unmeasured(f"Waited {DEADLINE_SECONDS} s for {shown}") from None
    if done.returncode:
        raise Unmeasured(f"{shown} failed:\n{done.stdout[-4000:]}{done.stderr[-2000:]}")
    return done


def cost_of(command: Command, runner: Runner = run, *, tree: bool = False) -> Cost:
    """Run a command, and return its time and peak memory. With `tree`, that of all its processes."""
    with NamedTemporaryFile("r") as result:
        stopwatch = ROOT / "bench" / "stopwatch.py"
        runner([sys.executable, "-I", stopwatch, result.name, "tree" if tree else "one", *command])
        return Cost(**json.load(result))


def in_turns(rounds: int, *contenders: Callable[[], Cost]) -> list[Cost]:
    """Return each contender's median cost. They alternate to share the noise, after one warm-up round."""
    results = [[measure() for measure in contenders] for _ in range(rounds + 1)][1:]
    return [
        Cost(median(cost.seconds for cost in costs), median(cost.megabytes for cost in costs))
        for costs in zip(*results, strict=True)
    ]
