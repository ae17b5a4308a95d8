"""Holds output against a reviewed copy."""

import difflib
import os
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("golden")
REFRESH = "KEELSON_REFRESH_GOLDEN"


def assert_golden(name, text, folder=FOLDER):
    """The run that rewrites a file fails too, so that a refresh can't pass for a check."""
    file = folder / name
    expected = file.read_text() if file.exists() else ""
    if text == expected:
        return
    diff = difflib.unified_diff(expected.splitlines(), text.splitlines(), name, "now", lineterm="")
    advice = f"If that is intended, run: {REFRESH}=1 .venv/bin/pytest --last-failed"
    if os.environ.get(REFRESH):
        file.write_text(text)
        advice = f"{name} was rewritten. Review it, and run the tests again."
    pytest.fail("\n".join([*diff, advice]), pytrace=False)
