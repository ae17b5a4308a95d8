"""Finds the running cluster that a command is about."""

import json
import subprocess
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from botocore.exceptions import ClientError
from pydantic import ValidationError

from ..operations.access import Aws, AwsAccess
from ..operations.connection import ClusterConnection
from ..operations.errors import OPERATIONAL_ERRORS
from ..protocol.bucket import error_code
from ..render.names import Names
from ..spec.findings import ConfigError
from ..spec.loading.layers import place_of_program
from ..spec.loading.load import load_config
from ..spec.models.cluster import ClusterSpec
from .stack_file import load_stack_file

OBJECTS = "**keelson:index:Addons$kubernetes:**"  # as a pattern of URNs


def with_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command a connection to the cluster of the stack that the user names."""
    return _connecting(command, passes_spec=False)


def with_stack(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command that stack's spec, and then the connection."""
    return _connecting(command, passes_spec=True)


def _connecting(command: Callable[..., None], *, passes_spec: bool) -> Callable[..., None]:
    @click.option("--stack", "-s", help="The Pulumi stack. By default, the selected one.")
    @click.option(
        "--file",
        "-f",
        type=click.Path(path_type=Path),
        help="Read this stack file, and leave Pulumi out of it.",
    )
    @wraps(command)
    def run(stack: str | None, file: Path | None, **arguments: Any) -> None:
        if stack and file:
            raise click.UsageError("Give --stack or --file, not both.")
        try:
            spec, connection = _connect(stack, file)
            command(*([spec] if passes_spec else []), connection, **arguments)
        except ClientError as error:
            if error_code(error) != "NoSuchBucket":
                raise click.ClickException(str(error)) from None
            raise click.ClickException("This AWS account has no cluster of that stack.") from None
        except (*OPERATIONAL_ERRORS, ConfigError) as error:
            raise click.ClickException(str(error)) from None

    return run


def _connect(stack: str | None, file: Path | None) -> tuple[ClusterSpec, ClusterConnection]:
    if file:
        loaded = load_stack_file(file)
    else:
        stack = stack or _pulumi("stack", "--show-name").strip()
        config = json.loads(_pulumi("config", "--json", "--show-secrets", "--stack", stack))
        values = {key: entry["value"] for key, entry in config.items()}
        secret = [key for key, entry in config.items() if entry["secret"]]
        loaded = load_config(values, stack.rpartition("/")[2], secret, place_of_program())
    spec = loaded.spec
    try:
        access = AwsAccess.from_config(loaded.values)
    except ValidationError:
        raise click.ClickException(
            "The file's aws: settings can't be read. If they are secret, use --stack."
        ) from None
    aws = Aws(access, spec.region)
    return spec, ClusterConnection(
        aws, Names(spec.cluster_name, spec.region, aws.account), lambda text: click.echo(text, err=True)
    )


def refresh_objects() -> bool:
    """Have Pulumi read the cluster's objects into the command's stack again. Return False if it could not."""
    chosen = click.get_current_context().params
    if chosen["file"]:
        return False
    selection = ["--stack", chosen["stack"]] if chosen["stack"] else []
    click.echo("Reading the cluster's objects into Pulumi's state", err=True)
    try:
        _pulumi("refresh", "--yes", "--skip-preview", "--non-interactive", "--target", OBJECTS, *selection)
    except click.ClickException:
        return False
    return True


def _pulumi(*arguments: str) -> str:
    try:
        done = subprocess.run(["pulumi", *arguments], stdout=subprocess.PIPE, text=True, timeout=300)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise click.ClickException(
            f"Could not run pulumi ({error}). Name the stack's file with --file."
        ) from None
    if done.returncode:
        raise click.ClickException("Pulumi could not read the stack. Name the stack's file with --file.")
    return done.stdout
