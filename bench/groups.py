"""Measures how `keelson check` and a first `pulumi preview` grow with the number of node groups."""

from functools import partial
from itertools import pairwise
from typing import Any

from . import events
from .figures import Figure, say
from .sandbox import REGION, Sandbox, stack_config, write_stack
from .timing import SCRIPTS, Cost, cost_of, in_turns

COUNTS = (10, 100, 1000)


def config_with(count: int, max_size: int = 1) -> dict[str, Any]:
    """Return a config with `count` node groups. They are terse, as Pulumi passes on 128 KiB at most."""
    return {
        "aws:region": REGION,
        "keelson:kubernetesVersion": stack_config("ha")["keelson:kubernetesVersion"],
        "keelson:network": {"plugin": "none"},
        "keelson:nodeGroups": {f"g{n}": {"minSize": 0, "maxSize": max_size} for n in range(count)},
    }


def measure(sandbox: Sandbox) -> list[Figure]:
    files = [write_stack(sandbox.folder / f"Pulumi.g{count}.yaml", config_with(count)) for count in COUNTS]
    checks = in_turns(3, *(partial(cost_of, [SCRIPTS / "keelson", "check", file]) for file in files))
    sandbox.restart(machines=False)
    # These two also warm the caches.
    small, large = (_resource_count(sandbox, config_with(COUNTS[0], size)) for size in (1, 100))
    previews = [_preview(sandbox, count) for count in COUNTS]
    return [
        *_growth("check", checks),
        *_growth("preview", previews),
        Figure("resources with maxSize 100", large, "with maxSize 1", small, "", 1),
    ]


def _resource_count(sandbox: Sandbox, config: dict[str, Any]) -> int:
    sandbox.configure("groups", config)
    with events.following(log := sandbox.folder / "events.jsonl") as timeline:
        sandbox.run(sandbox.pulumi("preview", "--event-log", log))
    return len(timeline.steps)


def _preview(sandbox: Sandbox, count: int) -> Cost:
    say(f"previewing {count} groups")
    sandbox.configure("groups", config_with(count))
    return cost_of(sandbox.pulumi("preview"), sandbox.run, tree=True)


def _growth(command: str, costs: list[Cost]) -> list[Figure]:
    figures = []
    for (fewer, below), (count, cost) in pairwise(zip(COUNTS, costs, strict=True)):
        what, floor, linear = f"{command}, {count:,} groups", f"{fewer} groups", count / fewer
        figures += [
            Figure(what, cost.seconds, floor, below.seconds, "s", linear),
            Figure(f"{what}: memory", cost.megabytes, floor, below.megabytes, "MB", linear),
        ]
    return figures
