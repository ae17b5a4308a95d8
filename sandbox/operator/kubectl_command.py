"""Wraps `kubectl` so that it talks to the selected stack's cluster."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import toolchain
from ..errors import SandboxError
from ..files import write_atomically
from . import home, pulumi_command
from .project import Project, original
from .session import become

LOCAL_COMMANDS = ("help", "completion", "kustomize", "options", "plugin")
LOCAL_FLAGS = ("-h", "--help", "--client", "--client=true", "--kubeconfig")


def main(arguments: Sequence[str]) -> NoReturn:
    variables = dict(os.environ)
    if variables.get("KUBECONFIG") in (None, "", str(home.kubeconfig())):
        variables["KUBECONFIG"] = str(_stack_kubeconfig() if _needs_cluster(arguments) else home.kubeconfig())
    become([toolchain.kubectl(), *arguments], variables)


def _needs_cluster(arguments: Sequence[str]) -> bool:
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    local = any(argument in LOCAL_FLAGS or argument.startswith("--kubeconfig=") for argument in own)
    return bool(own) and own[0] not in LOCAL_COMMANDS and not local


def _stack_kubeconfig() -> Path:
    project = Project.around(original(Path.cwd())) or Project.last_used()
    stack = pulumi_command.selected_stack(project) if project else None
    if not project or not stack or not pulumi_command.checkpoint(project, stack).exists():
        raise SandboxError(
            "There is no cluster yet, as no stack is selected. "
            "Start with `keelson-sandbox run -- pulumi up -s STACK`."
        )
    file = home.folder() / "kubeconfigs" / project.name / f"{stack}.yaml"
    record = file.with_suffix(".json")
    last = json.loads(record.read_text()) if record.exists() else {}
    status = pulumi_command.checkpoint(project, stack).stat()
    version = [status.st_mtime_ns, status.st_size]
    if last.get("checkpoint") != version:
        state = json.loads(pulumi_command.ask(project, "stack", "export", "--show-secrets", "--stack", stack))
        if not (text := find_kubeconfig(state["deployment"].get("resources") or [])):
            raise SandboxError(
                f"Stack {stack} has no cluster yet: neither a `kubeconfig` output nor a Kubernetes provider. "
                f"`keelson-sandbox run -- pulumi up -s {stack}` makes one."
            )
        digest = hashlib.sha256(text.encode()).hexdigest()
        # An unchanged kubeconfig is left alone, so that `kubectl config set-context` lasts.
        if digest != last.get("digest"):
            write_atomically(file, text, mode=0o600)
        write_atomically(record, json.dumps({"checkpoint": version, "digest": digest}))
    # For other clients, such as helm.
    write_atomically(home.kubeconfig(), file.read_bytes(), mode=0o600)
    return file


def find_kubeconfig(resources: list[dict[str, Any]]) -> str | None:
    """Return the stack's kubeconfig output or, before the first update has ended, its provider's setting."""
    for kind, side in (("pulumi:pulumi:Stack", "outputs"), ("pulumi:providers:kubernetes", "inputs")):
        for resource in resources:
            if resource["type"] != kind or resource.get("delete"):
                continue
            value = resource.get(side, {}).get("kubeconfig")
            if isinstance(value, dict) and "plaintext" in value:
                value = json.loads(value["plaintext"])
            # The default provider's setting is only the path in $KUBECONFIG.
            if value and value != str(home.kubeconfig()):
                return value if isinstance(value, str) else json.dumps(value)
    return None
