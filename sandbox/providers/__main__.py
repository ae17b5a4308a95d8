"""Pulumi starts this as a plugin: `python -m keelson_sandbox.providers PACKAGE ENGINE_ADDRESS`."""

import os
import sys

from .. import toolchain
from ..errors import SandboxError
from . import aws
from .process import ProviderProcess


def stand_in(package: str, engine_address: str) -> None:
    if package == "kubernetes":
        from .kubernetes import KubernetesProvider
        from .plugin import serve

        serve(KubernetesProvider(package, engine_address))
        return

    environment = aws.confined_environment() if package == "aws" else {}
    with ProviderProcess(toolchain.terraform_provider(package), environment) as process:
        # Imported while the child starts, which takes about as long.
        from .bridge import Bridge
        from .plugin import serve
        from .terraform import Terraform

        serve(Bridge(package, engine_address, Terraform(package, process)))


def main(package: str, *arguments: str) -> None:
    if package == "native-aws":
        os.execve(arguments[0], arguments, aws.confined_environment())
    # The engine puts its logging and tracing flags before its address.
    stand_in(package, arguments[-1])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except SandboxError as error:
        sys.exit(str(error))
