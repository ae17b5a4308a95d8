"""A copy of the project in a sandbox of its own, driven through the commands that a user would type."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import boto3
import yaml

from keelson_sandbox.aws.identity import OPERATOR_CREDENTIALS

from . import events, timing
from .figures import Unmeasured, say
from .timing import ROOT, SCRIPTS, Command

REGION = "eu-west-1"


def stack_config(stack: str) -> dict[str, Any]:
    return dict(yaml.safe_load((ROOT / "stacks" / f"Pulumi.{stack}.yaml").read_text())["config"])


def write_stack(file: Path, config: Mapping[str, Any]) -> Path:
    file.write_text(yaml.safe_dump({"config": json.loads(json.dumps(config))}))  # with no YAML anchors
    return file


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self.folder, self.project = folder, folder / "project"
        self.stack = ""
        self.variables = {
            "KEELSON_SANDBOX_STATE": str(folder / "state"),
            "KEELSON_SANDBOX_OWNER": str(os.getpid()),
        }
        (self.project / "stacks").mkdir(parents=True, exist_ok=True)
        for name in ("Pulumi.yaml", "__main__.py"):
            shutil.copy(ROOT / name, self.project / name)
        (self.project / ".venv").unlink(missing_ok=True)
        (self.project / ".venv").symlink_to(sys.prefix)

    def command(self, *arguments: str | Path) -> str:
        return timing.run([SCRIPTS / "keelson-sandbox", *arguments], self.project, self.variables).stdout

    def run(self, command: Command) -> str:
        return self.command("run", "--", *command)

    def restart(self, *, machines: bool = True) -> None:
        """Start the sandbox again with an empty account, since two clusters would starve each other."""
        say("starting a sandbox")
        self.stop()
        self.command("start")
        if machines and not self.status()["machines"]:
            raise Unmeasured("This benchmark boots machines, which needs Linux and root.")

    def stop(self) -> None:
        self.command("stop")
        self.stack = ""

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.command("status", "--json")))

    def ec2(self) -> Any:
        return self.client("ec2")

    def client(self, service: str) -> Any:
        keys = OPERATOR_CREDENTIALS["AWS_ACCESS_KEY_ID"], OPERATOR_CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
        return boto3.Session(*keys).client(service, REGION, endpoint_url=self.status()["api_url"])

    def instances(self, tags: Mapping[str, str] = {}) -> list[dict[str, Any]]:
        filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in tags.items()]
        filters.append({"Name": "instance-state-name", "Values": ["pending", "running"]})
        launches = self.ec2().describe_instances(Filters=filters)["Reservations"]
        return [instance for launch in launches for instance in launch["Instances"]]

    def seconds_to_ready(self, nodes: list[dict[str, Any]]) -> float:
        """Return the time from the first launch until the last Node was Ready. All share one clock."""
        instances = self.instances()
        ready = [
            datetime.fromisoformat(condition["lastTransitionTime"])
            for node in nodes
            for condition in node["status"]["conditions"]
            if (condition["type"], condition["status"]) == ("Ready", "True")
        ]
        if len(ready) != len(instances):
            raise Unmeasured(f"{len(ready)} of {len(instances)} machines have a Node that is Ready.")
        first: datetime = min(instance["LaunchTime"] for instance in instances)
        return (max(ready) - first).total_seconds()

    def configure(self, stack: str, config: Mapping[str, Any]) -> None:
        self.stack = stack
        write_stack(self.project / "stacks" / f"Pulumi.{stack}.yaml", config)

    def pulumi(self, *arguments: str | Path) -> Command:
        # The event log is among Pulumi's debugging options.
        options = ("--stack", self.stack, "--non-interactive")
        return ["env", "PULUMI_DEBUG_COMMANDS=true", "pulumi", *arguments, *options]

    def create_stack(self) -> None:
        """Create the stack now. Otherwise the sandbox would create it during the first timed command."""
        self.run(self.pulumi("stack", "export"))

    def up(self) -> events.Timeline:
        log = self.folder / "events.jsonl"
        with events.following(log) as timeline:
            self.run(self.pulumi("up", "--yes", "--skip-preview", "--event-log", log))
        return timeline

    def resources(self) -> list[dict[str, Any]]:
        exported = json.loads(self.run(self.pulumi("stack", "export", "--show-secrets")))
        return list(exported["deployment"]["resources"])
