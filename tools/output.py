"""Writes a generated table into the package."""

import json
from collections.abc import Mapping
from pathlib import Path

DATA = Path(__file__).parent.parent / "components/spec/data"


def _text(value: object, levels: int) -> str:
    if not (levels and value and isinstance(value, Mapping)):
        return json.dumps(value)
    entries = (f"{json.dumps(str(key))}: {_text(item, levels - 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(entries) + "\n}"


def write_table(name: str, table: object, levels: int = 1) -> None:
    """Write JSON with one line for each entry of the first `levels` levels, so that it diffs well."""
    (DATA / f"{name}.json").write_text(_text(table, levels) + "\n")
    print(f"wrote {name}.json")
