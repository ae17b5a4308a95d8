"""Runs on a machine, and prints its units' CPU seconds: unit_usage.py SETTLE SECONDS UNIT..."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path


def usage(unit: str) -> dict[int, float]:
    """Return the CPU seconds of each process of the unit, with those of its ended children."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"/{unit}.service" in (process / "cgroup").read_text():
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                found[int(process.name)] = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return found


def used_since(unit: str, first: dict[int, float]) -> float:
    last = usage(unit)
    if not first.keys() & last.keys():
        sys.exit(f"{unit} did not run throughout")
    return sum(last.values()) - sum(first.values())


def main(settle: str, seconds: str, *units: str) -> None:
    time.sleep(int(settle))
    first = {unit: usage(unit) for unit in units}
    time.sleep(int(seconds))
    print(json.dumps([used_since(unit, first[unit]) for unit in units]))


if __name__ == "__main__":
    main(*sys.argv[1:])
