"""Lists Keelson's releases, and takes one's files out of git."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Each has a folder of its name beside this file, which tools/record_release.py fills.
RELEASES = {
    "v1": "f3141a6fbd6fd76c08801e9f726bfdc524e8a41d",
}


def recording(release):
    return Path(__file__).with_name(release)


def check_out(release, folder):
    """Writes the release's files to `folder`. Returns the variables with which Python imports its product.

    The sandbox and the libraries stay the installed ones.
    """
    commit = RELEASES[release]
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        raise LookupError(
            f"git can't read {release} (commit {commit}): {archive.stderr.decode().strip()}. "
            "This needs a clone with its history. In a shallow one, run `git fetch --unshallow`."
        )
    imports = folder / "imports"
    imports.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    (imports / "pulumi_keelson").symlink_to(folder / "components")
    return {"PYTHONPATH": os.fspath(imports)}
