"""Writes flags.json and releases.json: each minor release's flags, named choices and images.

Usage: python tools/component_flags.py MINOR=SOURCE[:BINARIES]...

SOURCE is a tree of kubernetes/kubernetes, and BINARIES a folder with that release's control plane.
Flags come from the binaries' help. A release with no binaries takes the flags of the one before it,
changed as the source's flag definitions changed, so list the releases in order.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from output import write_table

COMPONENTS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
OPTION_FOLDERS = (
    *(f"cmd/{component}" for component in COMPONENTS),
    "pkg/controlplane",
    "pkg/kubeapiserver",
    "staging/src/k8s.io/apiserver/pkg/server/options",
    "staging/src/k8s.io/component-base",
    "staging/src/k8s.io/controller-manager",
)
HELP_TYPES = {"Float32": "float32", "Float64": "float", "StringSlice": "strings", "Int32Slice": "int32Slice"}

Flags = dict[str, dict[str, str]]  # each component's flags and their types


def go_files(source: Path, *folders: str) -> dict[str, str]:
    paths = (path for folder in folders for path in (source / folder).rglob("*.go"))
    return {
        str(path.relative_to(source)): path.read_text() for path in paths if not path.stem.endswith("_test")
    }


def help_text(binary: Path) -> str:
    return subprocess.run([binary, "--help"], check=True, capture_output=True, text=True).stdout


def flags_in_help(text: str) -> dict[str, str]:
    listed = re.findall(r"^(?: {6}|  -\w, )--([\w-]+)(?: (\S+))?", text, re.M)
    return {name: kind or "bool" for name, kind in sorted(listed)}


def flags_in_source(source: Path) -> dict[str, dict[str, str]]:
    """Return the flags that each Go file defines, with their types."""
    return {
        path: {
            name: HELP_TYPES.get(kind, kind.lower() or "string")
            for kind, name in re.findall(r'\.(\w*)VarP?\([^"\n]*"([a-z0-9-]+)"', text)
        }
        for path, text in go_files(source, *OPTION_FOLDERS).items()
    }


def flags_of_next_release(flags: Flags, old_source: Path, source: Path) -> Flags:
    """Return the next release's flags, by applying the changes between the two source trees.

    A new flag goes to the component whose folder defines it, or that has most of its file's other flags.
    """
    files = flags_in_source(source)
    before = {name for defined in flags_in_source(old_source).values() for name in defined}
    gone = before - {name for defined in files.values() for name in defined}
    result = {}
    for component, had in flags.items():
        has = {name: kind for name, kind in had.items() if name not in gone}
        for path, defined in files.items():
            older = defined.keys() & before
            if path.startswith(f"cmd/{component}/") or 2 * len(older & had.keys()) > len(older):
                has |= {name: kind for name, kind in defined.items() if name not in before}
        result[component] = dict(sorted(has.items()))
    return result


def plugins_in_source(source: Path) -> set[str]:
    return set(
        re.findall(r'PluginName += "(\w+)"', "".join(go_files(source, "plugin/pkg/admission").values()))
    )


def listed_after(heading: str, text: str) -> list[str]:
    return [name for names in re.findall(rf"{heading} ([\w, ]+)\.", text)[:1] for name in names.split(", ")]


def controllers(source: Path) -> list[str]:
    """Return the names of the controller manager's controllers, and their older aliases."""
    folders = ("cmd/kube-controller-manager/names", "staging/src/k8s.io/cloud-provider/names")
    found = re.findall(r'Controller += "([a-z-]+)"', "".join(go_files(source, *folders).values()))
    descriptors = "".join(go_files(source, "cmd/kube-controller-manager/app").values())
    for aliases in re.findall(r"aliases: +\[\]string\{(.*?)\}", descriptors):
        found += re.findall(r'"([\w-]+)"', aliases)
    return sorted(set(found))


def policy_options(source: Path, manager: str) -> dict[str, str]:
    """Return the maturity stage of each option of the kubelet's CPU or topology manager."""
    text = (source / f"pkg/kubelet/cm/{manager}/policy_options.go").read_text()
    names = dict(re.findall(r'(\w+) +string = "([\w-]+)"', text))
    return {
        names[identifier]: stage
        for stage, members in re.findall(r"(\w+)Options += sets\.New\[string\]\((.*?)\)", text, re.S)
        for identifier in re.findall(r"\w+", members)
    }


def images(source: Path) -> dict[str, str]:
    text = (source / "cmd/kubeadm/app/constants/constants.go").read_text()
    versions = dict(re.findall(r'(\w+)Version = "(.*)"', text))
    return {
        "pause": f"registry.k8s.io/pause:{versions['Pause']}",
        "coredns": f"registry.k8s.io/coredns/coredns:{versions['CoreDNS']}",
    }


def main(*arguments: str) -> None:
    all_flags: dict[str, Flags] = {}
    releases: dict[str, dict[str, Any]] = {}
    old_source = Path()
    for argument in arguments:
        minor, tree, *binaries = re.split("[=:]", argument)
        source = Path(tree)
        if binaries:
            texts = {component: help_text(Path(binaries[0], component)) for component in COMPONENTS}
            flags = {component: flags_in_help(text) for component, text in texts.items()}
            text = texts["kube-apiserver"]
            plugins = set(listed_after("list of admission plugins:", text))
            ciphers = listed_after("Preferred values:", text) + listed_after("Insecure values:", text)
        else:
            flags = flags_of_next_release(flags, old_source, source)
            before, now = plugins_in_source(old_source), plugins_in_source(source)
            plugins = (plugins - (before - now)) | (now - before)
        old_source = source
        all_flags[minor] = flags
        releases[minor] = images(source) | {
            "admissionPlugins": sorted(plugins),
            "cipherSuites": ciphers,
            "controllers": controllers(source),
            "cpuManagerPolicyOptions": policy_options(source, "cpumanager"),
            "topologyManagerPolicyOptions": policy_options(source, "topologymanager"),
        }
    write_table("flags", all_flags, levels=2)
    write_table("releases", releases, levels=2)


if __name__ == "__main__":
    main(*sys.argv[1:])
