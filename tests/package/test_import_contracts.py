"""Each of the contracts that `make lint` holds the imports to can fail."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# The file, the import that is added to it, and the start of a contract that must then name that import.
VIOLATIONS = [
    ("cli/table.py", "keelson_sandbox", "The product and the sandbox"),
    ("agent/system.py", "pulumi_keelson.agent.etcd.volumes", "No modules or packages"),
    ("parts/tagging.py", "pulumi_keelson.cluster", "Each layer"),
    ("render/ciphers.py", "botocore", "The spec and rendering"),
    ("protocol/__init__.py", "yaml", "The protocol"),
    ("protocol/errors.py", "pulumi_keelson.moved", "The protocol"),
    ("plan/member_start.py", "boto3", "The rules of safety"),
    ("agent/aws.py", "pulumi_keelson.plan.restore", "The agent"),
    ("agent/aws.py", "click", "The agent"),
    ("agent/aws.py", "pulumi_keelson.spec.tables", "The agent"),
    ("cli/table.py", "pulumi_keelson.agent.metadata", "Nothing imports the agent"),
]


def test_each_contract_reports_an_import_that_breaks_it(tmp_path):
    for folder, package in (("components", "pulumi_keelson"), ("sandbox", "keelson_sandbox")):
        shutil.copytree(
            ROOT / folder, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__", "data")
        )
    for file, module, _ in VIOLATIONS:
        with (tmp_path / "pulumi_keelson" / file).open("a") as source:
            source.write(f"import {module}\n")
    done = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "KEPT" in done.stdout) == (1, False), done.stdout
    _, *parts = re.split(r"^(.+)\n-+$", done.stdout, flags=re.M)
    reports = dict(zip(parts[::2], parts[1::2], strict=True))
    for _, module, contract in VIOLATIONS:
        (report,) = (text for name, text in reports.items() if name.startswith(contract))
        expected = (
            "No cycles are allowed in pulumi_keelson.agent" if "No modules" in contract else f"-> {module}"
        )
        assert expected in report
