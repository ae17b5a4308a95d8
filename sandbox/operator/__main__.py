"""The wrappers on the operator's PATH run this, as `python -m keelson_sandbox.operator NAME ARGUMENTS`."""

import sys
from pathlib import Path

from ..errors import SandboxError
from . import kubectl_command, pulumi_command
from .project import STACK_FILE, Project, original, shadow
from .session import SCRIPTS, become, unwrapped


def to_sandbox_copy(argument: str) -> str:
    """Return the path of the sandbox's copy if the argument names a stack file, or else the argument."""
    if not STACK_FILE.fullmatch(Path(argument).name):
        return argument
    file = original(Path(argument).parent.resolve() / Path(argument).name)
    for start in (file.parent, original(Path.cwd())):
        if (project := Project.around(start)) and project.stack_folder == file.parent:
            project.refresh_shadow()
            return str(shadow(file)) if shadow(file).exists() else argument
    return argument


def main(name: str, *arguments: str) -> None:
    if name == "pulumi":
        pulumi_command.main(arguments)
    if name == "kubectl":
        kubectl_command.main(arguments)
    become([unwrapped(name) or SCRIPTS / name, *map(to_sandbox_copy, arguments)])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except SandboxError as error:
        sys.exit(f"sandbox: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
