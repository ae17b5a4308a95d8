"""`keelson diff`: what a change to a stack file will do, with no Pulumi and no AWS."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..review.compare import Review, compare
from ..review.errors import ReviewError
from ..review.markdown import markdown
from ..review.side import read_side, stack_named_by
from ..spec.findings import Finding
from ..spec.loading.layers import place_of

if TYPE_CHECKING:
    from ..review.preview import Preview

_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)


def _preview(file: Path) -> "Preview":
    from ..review.preview import read_preview  # its models take time to build

    try:
        return read_preview(file)
    except ReviewError as error:
        raise click.BadParameter(f"{click.format_filename(file)} {error}", param_hint="--preview") from None


def _document(review: Review, preview: "Preview | None") -> dict[str, Any]:
    document = asdict(review)
    del document["shares_config"]
    document["machines"] = document.pop("effort")
    for restart in document["restarts"]:
        restart |= {"mayDrain": restart.pop("may_drain"), "stopsServers": restart.pop("stops_servers")}
    if preview:
        document["resources"] = [change.model_dump() for change in preview.changes()]
        document["previewRolls"] = preview.rolled_groups()
        for key, severity in (("errors", "error"), ("warnings", "warning")):
            document[key] += [asdict(Finding("", message)) for message in preview.messages(severity)]
    return document


@click.command()
@click.argument("old", type=_FILE)
@click.argument("new", type=_FILE)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of Markdown.")
@click.option("--preview", "preview_file", type=_FILE, help="The output of `pulumi preview --json`, to add.")
@click.option("--stack", help="The stack's name, if neither file is called Pulumi.<stack>.yaml.")
def diff(old: Path, new: Path, as_json: bool, preview_file: Path | None, stack: str | None) -> None:
    """Say what changing a stack file from OLD to NEW does.

    Exits with 1 if the change is refused, or OLD can't be read. For a stack that is added or deleted, give
    an empty file, such as /dev/null, as the other side.
    """
    preview = _preview(preview_file) if preview_file else None
    # Both files are of one stack, whatever they are called, so they get the same default clusterName.
    name = stack or stack_named_by(new.name) or stack_named_by(old.name)
    # A pipe has no folder, so it shares the other file's bases.
    places = [place_of(one if one.is_file() else other) for one, other in ((old, new), (new, old))]
    review = compare(
        *(read_side(str(one), name or "cluster", at) for one, at in zip((old, new), places, strict=True))
    )
    if places[0] == places[1] and review.shares_config:
        message = "both files have the same bases and Pulumi.yaml here; `keelson pr check` compares those too"
        review.warnings.append(Finding("", message))
    if not name and any(error.path == "clusterName" for error in review.errors):
        review.warnings.append(
            Finding("clusterName", "if unset, it is the stack's name; give that with --stack")
        )
    if as_json:
        click.echo(json.dumps(_document(review, preview), indent=2))
    else:
        click.echo(markdown(review, preview), nl=False)
    if review.errors or review.stack == "unknown" or (preview and preview.messages("error")):
        raise SystemExit(1)
