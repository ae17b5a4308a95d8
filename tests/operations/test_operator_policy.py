"""The real AWS provider makes, changes, refreshes and destroys a stack under its printed policy.

No machine boots, so each `up` ends at the first roll. tests/cluster has the rolls under the same policy.
The destroy must also get past what GuardDuty adds to a VPC.
"""

import json
import shutil
import sys

import pytest

from tests.cluster.rehearsal import ROOT, unexpected
from tests.sandbox.operator_rig import operating

KEY = "arn:aws:kms:eu-west-1:123456789012:key/11111111-2222-3333-4444-555555555555"
BOUNDARY = "arn:aws:iam::123456789012:policy/boundary"


@pytest.mark.long
@pytest.mark.parametrize(
    ("stack", "settings"),
    [
        (
            "prod",
            {"security.kmsKeyArn": KEY, "iam.permissionsBoundary": BOUNDARY, "deletionProtection": "false"},
        ),
        ("single", {"api.dns": "private", "api.zone": "example.org"}),
    ],
)
def test_the_provider_needs_nothing_more(tmp_path, stack, settings):
    project, file = tmp_path / "project", f"stacks/Pulumi.{stack}.yaml"
    (project / "stacks").mkdir(parents=True)
    for name in ("Pulumi.yaml", "__main__.py", file):
        shutil.copy(ROOT / name, project / name)
    (project / ".venv").symlink_to(sys.prefix)
    with operating(tmp_path) as operator:

        def pulumi(*arguments, check=True):
            done = operator.pulumi(*arguments, "--stack", stack, cwd=project, check=check)
            assert not (found := unexpected(operator.account.operator_trace()["denied"])), found
            return done.stdout

        def hold_to(purpose):
            printed = operator.run("keelson", "policy", file, "--for", purpose, cwd=project).stdout
            operator.account.hold_operator_to(json.loads(printed))

        for key, value in (
            settings | {"timeouts.bootSeconds": "1", "backups.keepAfterDestroy": "false"}
        ).items():
            pulumi("config", "set", "--path", key, value)
        hold_to("preview")
        pulumi("preview")
        hold_to("apply")
        for team in ("web", "shop"):
            pulumi("config", "set", "--path", "tags.team", team)
            assert "Waited" in pulumi("up", "--yes", "--skip-preview", check=False)
        pulumi("refresh", "--yes", "--skip-preview")
        hold_to("preview")
        pulumi("preview")
        hold_to("apply")
        operator.account.add_guard_duty()
        pulumi("destroy", "--yes", "--skip-preview")
        needed = set(operator.account.operator_trace()["operator_actions"])
        assert {"ec2:DeleteVpc", "ec2:DeleteVpcEndpoints", "iam:PassRole"} <= needed
        assert operator.account.inventory() == {}
