"""Describes Keelson's commands, the JSON that they print and its config keys, as lists of promises.

Each description maps a subject to what is promised of it. A later release may add to both.
"""

import inspect
import json
import os
import pkgutil
import subprocess
import tomllib
from contextlib import chdir

import click
import yaml
from click.testing import CliRunner

REQUIRED = "required"
# Kubernetes owns the names of its gates. The others repeat the top-level kubelet and a group's cloudConfig.
NOT_ENTERED = (
    "featureGates",
    ".kubelet",
    *(f"{of}.cloudConfig" for of in ("masters", "apiServers", "main", "events")),
)
PREVIEW = {
    "steps": [
        {"op": "replace", "urn": "urn:pulumi:a::b::aws:ebs/volume:Volume::data", "replaceReasons": ["size"]},
        {
            "op": "update",
            "urn": "urn:pulumi:a::b::pulumi-python:dynamic/keelson:NodeRoll::cluster",
            "oldState": {"inputs": {"groups": {"nodes-web": {"pool": "web", "revision": "old"}}}},
            "newState": {"inputs": {"groups": {"nodes-web": {"pool": "web", "revision": "new"}}}},
        },
    ],
    "diagnostics": [{"severity": "error", "message": "no"}, {"severity": "warning", "message": "mind"}],
}
# Between them, the two fill every list that `keelson diff --json` prints.
OLD = {"nodeGroups": {"web": {}, "gone": {}}}
NEW = {
    "nodeGroups": {"web": {}, "new": {}},
    "kubelet": {"maxPods": 60},
    "replace": ["i-0123456789abcdef0"],
    "mirrors": {"files": "https://mirror.example.com", "images": "mirror.example.com"},
}


def broken(recorded, present):
    """One line for each recorded promise that the present description lacks, and each new demand."""
    found = []
    for subject, promises in recorded.items():
        if subject not in present:
            found.append(f"{subject} is gone")
        elif lost := [text for text in promises if text != REQUIRED and text not in present[subject]]:
            found.append(f"{subject} has lost: {', '.join(lost)}. It now has: {', '.join(present[subject])}")
    for subject, promises in present.items():
        owner = subject.rpartition(" " if " " in subject else ".")[0]
        if REQUIRED in promises and REQUIRED not in recorded.get(subject, []) and owner in recorded:
            found.append(f"{subject} is now required")
    return found


def _programs(root):
    scripts = tomllib.loads((root / "pyproject.toml").read_text())["project"]["scripts"]
    return {name: _click_command(target) for name, target in scripts.items()}


def _click_command(entry_point):
    """The sandbox's entry point is a plain function, which prepares the host and then calls `cli.main`."""
    found = pkgutil.resolve_name(entry_point)
    return found if isinstance(found, click.Command) else inspect.getmodule(found).cli.main


def _keelson(root, *arguments, **variables):
    runner = CliRunner(env=variables, catch_exceptions=False)
    return runner.invoke(_programs(root)["keelson"], [str(argument) for argument in arguments]).stdout


def commands(root):
    """Every command of the programs that `root`'s pyproject.toml installs, and every flag and argument."""
    found = {}

    def visit(path, command):
        found[path] = []
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        for parameter in command.params:
            is_argument = parameter in arguments
            for name in [f"<{arguments.index(parameter) + 1}>"] if is_argument else parameter.opts:
                found[f"{path} {name}"] = _parameter(parameter.to_info_dict())
        if isinstance(command, click.Group):
            context = click.Context(command)
            for name in command.list_commands(context):
                visit(f"{path} {name}", command.get_command(context, name))

    for name, program in _programs(root).items():
        visit(name, program)
    return found


def _parameter(info):
    promises = ["switch" if info.get("is_flag") else "takes a value"] + ["takes many"] * (info["nargs"] < 0)
    promises += [f"choice {choice}" for choice in info["type"].get("choices", [])]
    promises += ["repeats"] * info["multiple"] + [REQUIRED] * info["required"]
    return promises + ([f"default {info['default']}"] if info["default"] else [])


def json_keys(root, folder):
    """Runs each command that prints JSON and needs no cluster, in the empty `folder`."""
    (folder / "stacks").mkdir()
    (folder / "Pulumi.yaml").write_text("{name: shop, runtime: python, stackConfigDir: stacks}")
    (folder / "preview.json").write_text(json.dumps(PREVIEW))
    old = _stack_file(folder / "old.yaml", OLD)
    new = _stack_file(folder / "stacks/Pulumi.shop.yaml", NEW)
    faulty = _stack_file(folder / "faulty.yaml", {"clusterName": "shop", "masters": {"count": 2}})
    doubtful = _stack_file(folder / "doubtful.yaml", {"clusterName": "shop", "kubelet": {"maxPod": 60}})
    printed = {
        "check": [_keelson(root, "check", "--json", file) for file in (faulty, doubtful, new)],
        "diff": [_keelson(root, "diff", "--json", old, new, "--preview", folder / "preview.json")],
        "downloads": [_keelson(root, "downloads", "--json", new)],
        "pr check": [_offered_stacks(root, folder)],
    }
    found = {}
    for command, texts in printed.items():
        found |= shape(f"keelson {command}: $", *map(json.loads, texts))
    return found


def _stack_file(file, settings):
    config = {"aws:region": "eu-west-1", "keelson:kubernetesVersion": "1.34.3"}
    file.write_text(yaml.safe_dump({"config": config | {f"keelson:{k}": v for k, v in settings.items()}}))
    return file


def _offered_stacks(root, folder):
    """The matrix that users' workflows read from the step's output."""
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    for step in ("init", "commit --allow-empty -m empty", "add .", "commit -m stack"):
        subprocess.run([*git, *step.split()], env=alone, check=True, capture_output=True)
    with chdir(folder):
        _keelson(root, "pr", "check", GITHUB_OUTPUT=str(folder / "output"), GITHUB_STEP_SUMMARY=None)
    return (folder / "output").read_text().removeprefix("stacks=")


def shape(path, *documents):
    """The path of every value in the documents, with the types that are found there, null aside."""
    found = {}

    def visit(path, value):
        found.setdefault(path, set()).update([] if value is None else [type(value).__name__])
        if isinstance(value, dict) and not path.endswith((".old", ".new")):  # those are the user's values
            for key, item in value.items():
                visit(f"{path}.{key}", item)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    for document in documents:
        visit(path, document)
    return {path: sorted(types) for path, types in found.items()}


def config_keys(root):
    """Every key of `keelson schema`, with its types, choices, bounds and default."""
    schema = json.loads(_keelson(root, "schema"))
    found = {}

    def visit(path, node):
        promises = found.setdefault(path, [])
        if "$ref" in node:
            visit(path, schema["definitions"][node["$ref"].rpartition("/")[2]])
        for alternative in node.get("anyOf", []):
            visit(path, alternative)
        types = node.get("type", [])
        promises += [types] if isinstance(types, str) else types
        promises += [f"choice {json.dumps(choice)}" for choice in node.get("enum", [])]
        promises += [f"{k} {json.dumps(node[k])}" for k in ("default", "minimum", "maximum") if k in node]
        if path.endswith(NOT_ENTERED):
            return
        for key, child in node.get("properties", {}).items():
            visit(f"{path}.{key}", child)
            found[f"{path}.{key}"] += [REQUIRED] * (key in node.get("required", []))
        for keyword, step in (("additionalProperties", ".*"), ("items", "[]")):
            if isinstance(node.get(keyword), dict):
                visit(path + step, node[keyword])

    visit("config", schema["properties"]["config"])
    return found
