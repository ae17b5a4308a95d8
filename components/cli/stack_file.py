"""Reads the stack file that a command was given."""

from pathlib import Path

import click

from ..spec.findings import ConfigError
from ..spec.loading.load import Loaded, load_file
from ..spec.models.cluster import ClusterSpec


def load_spec(file: Path) -> ClusterSpec:
    return load_stack_file(file).spec


def load_stack_file(file: Path) -> Loaded:
    try:
        return load_file(file)
    except ConfigError as refusal:
        raise click.ClickException(f"{click.format_filename(file)}: {refusal}") from None
