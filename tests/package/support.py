"""Keelson as its users get it: from a repository of the working tree, into an environment of their own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "Pulumi.yaml", "__main__.py")
SOURCE_FOLDERS = ("components", "sandbox", "stacks")


def blocks(page, language):
    """The fenced code of a page in docs/."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.M | re.S)


def outside_environment():
    """Nothing in it leads to the checkout or to its virtualenv."""
    path = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(sys.prefix)]
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "VIRTUAL_ENV", "GIT_"))
    }
    return kept | {"PATH": os.pathsep.join(path), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def run(*command, cwd, check=True):
    done = subprocess.run(
        command, cwd=cwd, env=outside_environment(), capture_output=True, text=True, timeout=600
    )
    assert not (check and done.returncode), f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done


def make_repository(folder):
    """Commits a copy of the working tree, and returns the commit's id."""
    for name in SOURCE_FOLDERS:
        shutil.copytree(
            ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in SOURCES:
        shutil.copy(ROOT / name, folder)
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false")
    for arguments in (("init",), ("add", "."), ("commit", "--message", "The working tree")):
        run("git", *settings, *arguments, cwd=folder)
    return run("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()
