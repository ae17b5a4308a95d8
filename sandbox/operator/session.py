"""Runs a command in the operator's environment and network namespace."""

import os
import shlex
import shutil
import signal
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from ..daemon_files import Running
from ..errors import SandboxError
from . import home, resolver
from .home_setup import set_up_home

SCRIPTS = Path(sysconfig.get_path("scripts"))


class CommandNotFound(SandboxError):
    """The command doesn't exist. The command line exits with 127, as a shell would."""


def environment(api_url: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not home.is_users_setting(name)}
    path = [str(home.commands()), str(SCRIPTS), *os.get_exec_path()]
    return inherited | home.variables(api_url) | {"PATH": os.pathsep.join(dict.fromkeys(path))}


def exports(sandbox: Running) -> list[str]:
    """Return shell lines that point the user's own shell, on the host's network, at the sandbox."""
    set_up_home(sandbox.api_url, sandbox.operator_api_url)
    variables = home.variables(sandbox.api_url)
    stale = [
        name
        for name in os.environ
        if home.is_users_setting(name) and name.isidentifier() and name not in variables
    ]
    return [
        *(f"unset {name}" for name in sorted(stale)),
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f'export PATH={shlex.quote(str(home.commands()))}:"$PATH"',
    ]


def run(sandbox: Running, command: Sequence[str]) -> NoReturn:
    set_up_home(sandbox.api_url, sandbox.operator_api_url)
    variables = environment(sandbox.operator_api_url)
    program, *arguments = command
    if not shutil.which(program, path=variables["PATH"]):
        raise CommandNotFound(f"{program}: no such command.")
    if os.sep in program and (wrapper := home.commands() / Path(program).name).exists():
        # Named by its path, it would get round its wrapper, which finds it on PATH instead.
        folders = [str(home.commands()), str(Path(program).absolute().parent), variables["PATH"]]
        program, variables["PATH"] = str(wrapper), os.pathsep.join(folders)
    if sandbox.operator_resolver:
        resolver.use_privately(sandbox.operator_resolver)
    become([*sandbox.enter_operator, program, *arguments], variables)


def become(command: Sequence[str | Path], variables: Mapping[str, str] = os.environ) -> NoReturn:
    """Replace this process with the command, which then has the terminal, the signals and the exit code."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], tuple(command), variables)
    except OSError as error:
        raise SandboxError(f"Could not run {command[0]}: {error.strerror}.") from error


def unwrapped(name: str) -> Path | None:
    """Find the real program of that name on PATH, skipping the sandbox's wrappers."""
    # A shell that once evaluated `env` for another sandbox has that one's wrappers on its PATH too.
    wrappers = home.commands().parts[-2:]
    folders = [folder for folder in os.get_exec_path() if Path(folder).parts[-2:] != wrappers]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found).absolute() if found else None
