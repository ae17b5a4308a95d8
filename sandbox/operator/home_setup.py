"""Sets up the operator's home, once for each sandbox: command wrappers, plugins and an empty backend."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from ..files import locked, write_atomically
from . import home

SANDBOX = __name__.partition(".")[0]
PYTHON = (sys.executable, "-P", "-m")
STAND_IN_PROVIDERS = ("aws", "tls", "kubernetes")


def set_up_home(*api_urls: str) -> None:
    if home.api_urls():
        return
    with locked(home.folder() / "lock"):
        if home.api_urls():
            return
        (home.folder() / "backend").mkdir(exist_ok=True)
        home.add_profiles(["default"])
        for name in ("pulumi", "kubectl", *_sibling_commands()):
            _write_script(home.commands() / name, *PYTHON, f"{SANDBOX}.operator", name)
        _link_native_plugins()
        _add_stand_ins()
        home.record_api_urls(api_urls)


def _sibling_commands() -> list[str]:
    """List the other commands installed with the sandbox.

    They need wrappers, as they may read stack files.
    """
    import importlib.metadata

    scripts = importlib.metadata.entry_points(group="console_scripts")
    ours = {script.dist.name for script in scripts if script.dist and script.module.startswith(SANDBOX)}
    return [
        script.name
        for script in scripts
        if script.dist and script.dist.name in ours and not script.module.startswith(SANDBOX)
    ]


def _link_native_plugins() -> None:
    users_home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    if users_home == home.pulumi_home():
        return
    for file in users_home.glob("plugins/*/*"):
        if file.parent.with_name(f"{file.parent.name}.partial").exists():
            continue  # a download that did not finish
        # Pulumi passes over a plugin whose folder is a link, so it gets links to the files.
        link = home.pulumi_home() / file.relative_to(users_home)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        if file.name == "pulumi-resource-aws":
            _write_script(link, *PYTHON, f"{SANDBOX}.providers", "native-aws", str(file.absolute()))
        else:
            link.symlink_to(file.absolute())


def _add_stand_ins() -> None:
    import importlib.metadata

    for package in STAND_IN_PROVIDERS:
        version = importlib.metadata.version(f"pulumi_{package}")
        name = f"pulumi-resource-{package}"
        plugin = home.pulumi_home() / "plugins" / f"resource-{package}-v{version}" / name
        if not plugin.exists():
            _write_script(plugin, *PYTHON, f"{SANDBOX}.providers", package)
    # Pulumi prefers a plugin on PATH to an installed one, so that one needs confining too.
    if native := shutil.which("pulumi-resource-aws"):
        command = (*PYTHON, f"{SANDBOX}.providers", "native-aws", native)
        _write_script(home.commands() / "pulumi-resource-aws", *command)


def _write_script(path: Path, *command: str) -> None:
    write_atomically(path, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', mode=0o755)
