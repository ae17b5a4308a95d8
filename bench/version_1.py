"""Lets a benchmark run version 1's product, from git's history, in the present sandbox."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from . import timing
from .sandbox import Sandbox

COMMIT = "f3141a6fbd6fd76c08801e9f726bfdc524e8a41d"


@contextmanager
def version_1(sandbox: Sandbox, stack: str) -> Iterator[dict[str, Any]]:
    """Have the sandbox's commands import version 1's product, and yield the config that it gave the stack."""
    with TemporaryDirectory(dir=sandbox.folder) as name:
        folder = Path(name)
        timing.run(["git", "archive", f"--output={folder / 'files.tar'}", COMMIT])
        timing.run(["tar", "--extract", "--file=files.tar"], folder)
        (folder / "imports").mkdir()
        (folder / "imports/pulumi_keelson").symlink_to(folder / "components")
        sandbox.variables["PYTHONPATH"] = str(folder / "imports")
        try:
            yield yaml.safe_load((folder / f"stacks/Pulumi.{stack}.yaml").read_text())["config"]
        finally:
            del sandbox.variables["PYTHONPATH"]
