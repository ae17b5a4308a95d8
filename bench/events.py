"""Times each resource of a `pulumi up`, and finds the update's critical path."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

DYNAMIC = "pulumi-python:dynamic"


@dataclass(frozen=True)
class Step:
    """The work on one resource. Its times are seconds since Pulumi was started."""

    urn: str
    type: str
    began: float
    ended: float

    @property
    def name(self) -> str:
        return self.urn.rpartition("::")[2]

    @property
    def seconds(self) -> float:
        return self.ended - self.began


class Timeline:
    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.seconds = 0.0
        self._began: dict[str, float] = {}

    def add(self, event: dict[str, Any], now: float) -> None:
        if found := event.get("resourcePreEvent"):
            self._began[found["metadata"]["urn"]] = now
        elif found := event.get("resOutputsEvent"):
            urn = found["metadata"]["urn"]
            self.steps[urn] = Step(urn, found["metadata"]["type"], self._began.get(urn, now), now)

    def of(self, type_suffix: str) -> list[Step]:
        return [step for step in self.steps.values() if step.type.endswith(type_suffix)]

    def slowest_chain(self, resources: list[dict[str, Any]]) -> list[Step]:
        """Return the chain of dependent resources that took longest, not counting Keelson's own waits."""
        own = [
            found["urn"] for found in resources if found["custom"] and not found["type"].startswith(DYNAMIC)
        ]
        counted = {urn: self.steps[urn] for urn in own if urn in self.steps}
        needs: Mapping[str, list[str]] = {
            found["urn"]: found.get("dependencies") or [] for found in resources
        }
        chains: dict[str, list[Step]] = {}
        for urn in TopologicalSorter(needs).static_order():
            before = max((chains[needed] for needed in needs.get(urn, [])), key=length, default=[])
            chains[urn] = [*before, counted[urn]] if urn in counted else before
        return max(chains.values(), key=length)


def length(chain: list[Step]) -> float:
    return sum(step.seconds for step in chain)


@contextmanager
def following(log: Path) -> Iterator[Timeline]:
    """Yield a timeline of the log's events, timed on arrival since Pulumi stamps only whole seconds."""
    timeline, finished, started = Timeline(), threading.Event(), time.monotonic()
    log.write_text("")

    def follow() -> None:
        with log.open("rb") as file:
            rest, is_last = b"", False
            while not is_last:
                is_last = finished.wait(0.05)
                *lines, rest = (rest + file.read()).split(b"\n")
                now = time.monotonic() - started
                for line in lines:
                    timeline.add(json.loads(line), now)

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield timeline
    finally:
        timeline.seconds = time.monotonic() - started
        finished.set()
        follower.join()
