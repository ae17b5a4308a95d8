"""Loads the JSON tables in data/, which the scripts in tools/ generate."""

import json
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    found: dict[str, Any] = json.loads((Path(__file__).with_name("data") / f"{name}.json").read_bytes())
    return found
