"""Builds the command for the operator's interactive shell."""

import shlex
import shutil

from ..files import write_atomically
from . import home

PROMPT = r"(sandbox) \w \$ "


def interactive_shell() -> list[str]:
    """Return a shell's argv. It skips the user's start-up files, which may set AWS_PROFILE or KUBECONFIG."""
    if not shutil.which("bash"):
        return ["env", "-u", "ENV", "PS1=(sandbox) $ ", "sh"]
    start_up = home.folder() / "bashrc"
    history = shlex.quote(str(home.folder() / "history"))
    write_atomically(start_up, f"PS1={shlex.quote(PROMPT)}\nHISTFILE={history}\n")
    return ["bash", "--rcfile", str(start_up)]
