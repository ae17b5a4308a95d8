"""Runs on a machine, and prints its units' CPU time and mean memory: unit_usage.py SETTLE SECONDS UNIT..."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean


def usage(unit: str) -> dict[int, tuple[float, float]]:
    """Return the CPU seconds, with those of ended children, and megabytes of each process of the unit."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"/{unit}.service" in (process / "cgroup").read_text():
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
                found[int(process.name)] = (seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return found


def summary(unit: str, samples: list[dict[int, tuple[float, float]]]) -> dict[str, float]:
    if not samples[0].keys() & samples[-1].keys():
        sys.exit(f"{unit} did not run throughout")
    first, last = (sum(seconds for seconds, _ in sample.values()) for sample in (samples[0], samples[-1]))
    memory = mean(sum(megabytes for _, megabytes in sample.values()) for sample in samples)
    return {"seconds": last - first, "megabytes": memory}


def main(settle: str, seconds: str, *units: str) -> None:
    time.sleep(int(settle))
    end, samples = time.monotonic() + int(seconds), []
    while time.monotonic() < end:
        samples.append({unit: usage(unit) for unit in units})
        time.sleep(1)
    print(json.dumps([summary(unit, [sample[unit] for sample in samples]) for unit in units]))


if __name__ == "__main__":
    main(*sys.argv[1:])
