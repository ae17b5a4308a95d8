"""`keelson check`: the checks of `pulumi preview`, with no Pulumi and no AWS."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from ..render.limits import all_errors, user_data_errors
from ..spec.checks.address_capacity import workers_that_fit
from ..spec.findings import ConfigError, Finding
from ..spec.loading.load import load_file


def _findings(file: Path) -> tuple[Sequence[Finding], Sequence[Finding], int | None]:
    """Return a file's errors and warnings, and how many workers its network has room for."""
    try:
        loaded = load_file(file)
    except ConfigError as refusal:
        return all_errors(refusal), refusal.warnings, None
    return user_data_errors(loaded.spec), loaded.warnings, workers_that_fit(loaded.spec)


def _count(findings: Sequence[Finding], noun: str) -> str:
    return f"{len(findings) or 'no'} {noun}{'' if len(findings) == 1 else 's'}"


def _document(errors: Sequence[Finding], warnings: Sequence[Finding], room: int | None) -> dict[str, object]:
    report = {"errors": list(map(asdict, errors)), "warnings": list(map(asdict, warnings))}
    return {**report, **({} if room is None else {"workersThatFit": room})}


def _print(file: str, errors: Sequence[Finding], warnings: Sequence[Finding], room: int | None) -> None:
    for label, colour, findings in (("error", "red", errors), ("warning", "yellow", warnings)):
        for finding in findings:
            click.echo(f"{click.style(label, fg=colour)}: {finding}")
    if room is not None:
        click.echo(f"The network has room for {room:,} workers.")
    click.echo(f"{file}: {_count(errors, 'error')}, {_count(warnings, 'warning')}")


@click.command()
@click.argument("file", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON. With several files, it has a key for each."
)
def check(file: tuple[Path, ...], as_json: bool) -> None:
    """Check stack files, with no Pulumi and no AWS. Exits with 1 if one has errors."""
    results = {click.format_filename(one): _findings(one) for one in file}
    if as_json:
        documents = {name: _document(*found) for name, found in results.items()}
        click.echo(json.dumps(documents if len(file) > 1 else next(iter(documents.values())), indent=2))
    else:
        for name, found in results.items():
            _print(name, *found)
    if any(errors for errors, _, _ in results.values()):
        raise SystemExit(1)
