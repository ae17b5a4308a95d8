"""Each file in verdicts/ holds pairs of lines: settings, then the one finding that they must give."""

import json
from pathlib import Path

import pytest

from pulumi_keelson.spec.loading.load import load_config
from tests.spec.support import assert_verdict, findings, load, values_of


def read_cases():
    for file in sorted(Path(__file__).with_name("verdicts").glob("*.txt")):
        lines = [(number, line) for number, line in enumerate(file.read_text().splitlines(), 1) if line]
        for (number, settings), (_, verdict) in zip(lines[::2], lines[1::2], strict=True):
            yield pytest.param(settings, verdict.strip(), id=f"{file.stem}:{number}")


@pytest.mark.parametrize(("settings", "verdict"), list(read_cases()))
def test_verdict(settings, verdict):
    assert_verdict(settings, verdict)
    as_text = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in values_of(settings).items()
    }
    secrets = [key for key, text in as_text.items() if '"secure"' in text]
    assert findings(load_config, as_text, "shop", secrets) == findings(load, settings)
