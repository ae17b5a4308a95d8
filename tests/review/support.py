"""Stack files to compare, and a way to run the commands on them."""

import copy
import json

import yaml
from click.testing import CliRunner
from markdown_it import MarkdownIt

from pulumi_keelson.cli.main import main

HA = {
    "kubernetesVersion": "1.33.13",
    "masters": {"count": 3},
    "nodeGroups": {"batch": {"minSize": 1}, "workers": {"minSize": 2, "maxSize": 9}},
}
DEDICATED = {
    "apiServers.count": 2,
    "etcd.main.placement": "dedicated",
    "etcd.events.enabled": True,
    "etcd.events.placement": "dedicated",
}
REMOVE = object()


def stack(edits=None, **others):
    """The text of HA with `edits`, which are by dotted path or by a tuple of keys."""
    config = copy.deepcopy(HA)
    for path, value in (edits or {}).items():
        *parents, last = path.split(".") if isinstance(path, str) else path
        holder = config
        for parent in parents:
            holder = holder.setdefault(parent, {})
        if value is REMOVE:
            del holder[last]
        else:
            holder[last] = copy.deepcopy(value)
    values = {key if ":" in key else f"keelson:{key}": value for key, value in config.items()}
    document = {"config": {"aws:region": "eu-west-1", **values}, **others}
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)


def keelson(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_diff(folder, old, new, *options):
    for name, text in (("old.yaml", old), ("new.yaml", new)):
        (folder / name).write_text(text)
    return keelson("diff", folder / "old.yaml", folder / "new.yaml", *options)


def diff(folder, old, new, *options):
    result = run_diff(folder, old, new, "--json", *options)
    found = json.loads(result.stdout)
    assert result.exit_code == bool(found["errors"])
    return found


def step(op, kind, name, **fields):
    """One of the steps in `pulumi preview --json`."""
    state = {"type": kind, "inputs": {}}
    found = {
        "op": op,
        "urn": f"urn:pulumi:ha::keelson::keelson:index:Cluster${kind}::{name}",
        "detailedDiff": None,
    }
    return (
        found | fields | {side: state | fields[side] for side in ("oldState", "newState") if side in fields}
    )


def live_text(markdown):
    """All that GitHub would act on: everything outside code."""
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    return "\n".join(f"{t.content} {t.attrs or ''}" for t in leaves if t.type not in ("code_inline", "fence"))


def outputs(file):
    """The matrices that a step has handed to GitHub, by name."""
    lines = (line.partition("=") for line in file.read_text().splitlines())
    return {name: json.loads(matrix) for name, _, matrix in lines}
