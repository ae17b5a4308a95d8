"""`keelson check`: the checks of `pulumi preview`, with no Pulumi and no AWS."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from ..render.limits import all_errors, user_data_errors
from ..spec.findings import ConfigError, Finding
from ..spec.loading.load import load_file


def _findings(file: Path) -> tuple[Sequence[Finding], Sequence[Finding]]:
    try:
        loaded = load_file(file)
    except ConfigError as refusal:
        return all_errors(refusal), refusal.warnings
    return user_data_errors(loaded.spec), loaded.warnings


def _count(findings: Sequence[Finding], noun: str) -> str:
    return f"{len(findings) or 'no'} {noun}{'' if len(findings) == 1 else 's'}"


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the errors and warnings as JSON.")
def check(file: Path, as_json: bool) -> None:
    """Check a stack file, with no Pulumi and no AWS. Exits with 1 if it has errors."""
    errors, warnings = _findings(file)
    if as_json:
        report = {"errors": list(map(asdict, errors)), "warnings": list(map(asdict, warnings))}
        click.echo(json.dumps(report, indent=2))
    else:
        for label, colour, findings in (("error", "red", errors), ("warning", "yellow", warnings)):
            for finding in findings:
                click.echo(f"{click.style(label, fg=colour)}: {finding}")
        click.echo(f"{click.format_filename(file)}: {_count(errors, 'error')}, {_count(warnings, 'warning')}")
    if errors:
        raise SystemExit(1)
