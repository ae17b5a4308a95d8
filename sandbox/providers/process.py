"""Runs a Terraform provider as a child process that ends when this process does."""

import ctypes
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Self

from ..errors import SandboxError

START_DEADLINE_SECONDS = 120
PR_SET_PDEATHSIG = 1
SETTINGS = {
    # Terraform's fixed, public greeting: without it a provider says that it is a plugin, and exits.
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
    "TF_LOG_SDK": "off",
    "TF_LOG_PROVIDER_AWS": "off",
    "TF_LOG_PROVIDER_TLS": "off",
    "GOGC": "300",  # the AWS provider spends much of its start collecting garbage
}


def _die_with_parent() -> None:
    # Pulumi ends plugins with SIGKILL, which leaves us no chance to clean up.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class ProviderProcess:
    """A provider's process. Start it from the main thread: Linux kills it when the starting thread ends."""

    def __init__(self, program: Path, environment: dict[str, str]) -> None:
        self._name = program.name
        self._socket_folder = tempfile.mkdtemp(prefix="provider-")
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [program],
            env=environment | SETTINGS | {"PLUGIN_UNIX_SOCKET_DIR": self._socket_folder},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            preexec_fn=_die_with_parent,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self.remove_socket()

    def address(self) -> str:
        """Wait for the provider's first line, `1|5|unix|PATH|grpc|`, and return the address in it."""
        output = self._process.stdout
        assert output
        if not select.select([output], [], [], START_DEADLINE_SECONDS)[0]:
            raise SandboxError(f"{self._name} did not start within {START_DEADLINE_SECONDS} s.")
        match output.readline().split("|"):
            case [_, _, "unix", path, *_]:
                return f"unix:{path}"
        raise SandboxError(f"{self._name} did not start:\n{self.log_tail()}")

    def remove_socket(self) -> None:
        shutil.rmtree(self._socket_folder, ignore_errors=True)

    def log_tail(self) -> str:
        self._log.seek(0)
        log = self._log.read()
        return log[log.find("panic:") :][:3000] if "panic:" in log else log[-3000:]
