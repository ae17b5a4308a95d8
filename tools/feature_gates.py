"""Writes gates.json: each minor release's feature gates, and the gates that were removed earlier.

Usage: python tools/feature_gates.py GATE_PAGES MINOR=SOURCE[:BINARIES]...

GATE_PAGES is kubernetes/website's content/en/docs/reference/command-line-tools-reference/feature-gates.
SOURCE is a tree of kubernetes/kubernetes. BINARIES is a folder with that release's kube-apiserver;
where it is given, the gates read from the source must agree with the binary's help.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml
from output import write_table

# The gates that every component registers.
GATE_FILES = (
    "pkg/features/*kube_features.go",
    "staging/src/k8s.io/client-go/features/known_features.go",
    "staging/src/k8s.io/component-base/*/features/kube_features.go",
    "staging/src/k8s.io/component-base/logs/api/v1/kube_features.go",
)
CONTROLLER_MANAGER_GATES = "staging/src/k8s.io/controller-manager/pkg/features/kube_features.go"
GATE = re.compile(r"^\t+(?:\w+\.)?(\w+): +\{(Default.*|\n(?:\t+(?:\{Version|//).*\n)+)", re.M)
DEPENDENCIES = re.compile(r"^var defaultKubernetesFeatureGateDependencies = .*?\{\n(.*?)^\}", re.M | re.S)


def names(source: Path) -> dict[str, str]:
    """Map each gate's Go identifier to its name, since the two can differ."""
    text = "".join(path.read_text() for path in source.glob("**/*_features.go"))
    return dict(re.findall(r'(\w+) +(?:featuregate\.)?Feature = "(\w+)"', text))


def current_stage(lifecycle: str, minor: int, text: str) -> dict[str, Any] | None:
    """Return the last entry of a gate's lifecycle that is in force in this minor release."""
    found = None
    for line in lifecycle.strip().splitlines():
        line = line.partition("//")[0]
        since = re.search(r'MustParse\("1\.(\d+)', line)
        stage = re.search(r"PreRelease: +(?:featuregate\.)?(\w+)", line)
        if not stage or (since and int(since[1]) > minor):
            continue
        (default,) = re.findall(r"\bDefault: (\w+)", line)
        if default not in ("true", "false"):
            (default,) = re.findall(rf"{default} += (true|false)", text)
        found = {"stage": stage[1].lower(), "default": default == "true"}
        if "LockToDefault: true" in line:
            found["locked"] = True
    return found


def gates(minor: int, source: Path) -> dict[str, dict[str, Any]]:
    text = "".join(path.read_text() for pattern in GATE_FILES for path in sorted(source.glob(pattern)))
    known = names(source)
    found = {}
    for identifier, lifecycle in GATE.findall(text):
        if stage := current_stage(lifecycle, minor, text):
            found[known.get(identifier, identifier)] = stage
    for identifier, lifecycle in GATE.findall((source / CONTROLLER_MANAGER_GATES).read_text()):
        if stage := current_stage(lifecycle, minor, text):
            found.setdefault(known[identifier], stage | {"only": "kube-controller-manager"})
    for block in DEPENDENCIES.findall(text):
        for identifier, needs in re.findall(r"(\w+): +\{([^}]+)\}", re.sub(r"//.*", "", block)):
            needed = re.findall(r"(\w+)\s*(?:,|$)", needs)
            found[known[identifier]]["needs"] = sorted(known[name] for name in needed)
    return dict(sorted(found.items()))


def compare_with_binary(found: dict[str, dict[str, Any]], binaries: Path) -> None:
    """Exit unless the alpha and beta gates read from the source match those in the binary's help."""
    text = subprocess.run(
        [binaries / "kube-apiserver", "--help"], check=True, capture_output=True, text=True
    ).stdout
    listed = {
        (name, stage.lower(), default == "true")
        for name, stage, default in re.findall(r"(\w+)=true\|false \((\w+) - default=(\w+)\)", text)
        if name not in ("AllAlpha", "AllBeta")
    }
    read = {
        (name, gate["stage"], gate["default"])
        for name, gate in found.items()
        if gate["stage"] in ("alpha", "beta")
    }
    if listed != read:
        raise SystemExit(f"only in {binaries}: {listed - read}\nonly in the source: {read - listed}")


def removed(pages: Path) -> dict[str, int]:
    """Return, for each removed gate, the last minor release that had it."""
    found = {}
    for page in sorted(pages.glob("*.md")):
        header = yaml.safe_load(page.read_text().split("---")[1])
        if header.get("removed"):
            last = header["stages"][-1]
            found[header["title"]] = int(str(last.get("toVersion", last["fromVersion"])).split(".")[1])
    return found


def main(pages: str, *releases: str) -> None:
    table: dict[str, dict[str, Any]] = {}
    for release in releases:
        minor, source, *binaries = re.split("[=:]", release)
        table[minor] = gates(int(minor), Path(source))
        for folder in binaries:
            compare_with_binary(table[minor], Path(folder))
    current = {name for minor in table.values() for name in minor}
    table["removed"] = {name: last for name, last in removed(Path(pages)).items() if name not in current}
    write_table("gates", table, levels=2)


if __name__ == "__main__":
    main(*sys.argv[1:])
