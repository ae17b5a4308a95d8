"""Measures `keelson check` and `keelson diff` on the prod stack."""

import sys
from functools import partial
from pathlib import Path

from .figures import Figure
from .sandbox import stack_config, write_stack
from .timing import ROOT, SCRIPTS, Command, cost_of, in_turns, run

ROUNDS = 9
FLOOR = "import yaml, pydantic\nclass Model(pydantic.BaseModel):\n    name: str"
HEAVY = ("pulumi", "pulumi_aws", "pulumi_kubernetes", "pulumi_tls", "boto3", "botocore")


def measure(folder: Path) -> list[Figure]:
    prod, config = ROOT / "stacks" / "Pulumi.prod.yaml", stack_config("prod")
    config["keelson:kubelet"] = config.get("keelson:kubelet", {}) | {"maxPods": 60}  # it rolls every node
    changed = write_stack(folder / prod.name, config)
    commands: dict[str, Command] = {
        "check": [SCRIPTS / "keelson", "check", prod],
        "diff": [SCRIPTS / "keelson", "diff", prod, changed],
    }
    floor_command: Command = [sys.executable, "-c", FLOOR]
    floor, *costs = in_turns(ROUNDS, *(partial(cost_of, one) for one in [floor_command, *commands.values()]))
    figures = []
    for (name, command), cost in zip(commands.items(), costs, strict=True):
        figures += [
            Figure(f"{name}, prod", cost.seconds, "yaml and one pydantic model", floor.seconds, "s", 2),
            Figure(f"{name}, prod: memory", cost.megabytes, "the limit", 100, "MB", 1),
            Figure(f"{name}, prod: Pulumi and AWS modules", _heavy_imports(command), "none", 0, "", 1),
        ]
    return figures


def _heavy_imports(command: Command) -> int:
    lines = run(command, variables={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    return sum(line.rpartition("|")[2].strip().partition(".")[0] in HEAVY for line in lines)
