"""Drill: a merge reaches prod only after staging has passed `keelson verify`."""

import json
import shlex
import subprocess
from string import Template

import pytest
import yaml

from tests.cluster.rehearsal import UP_SECONDS
from tests.review.support import outputs
from tests.review.test_workflows import JOBS, WAVES

pytestmark = [pytest.mark.machines, pytest.mark.long]

BASE = {"kubernetesVersion": "1.34.10", "containerdVersion": "2.1.9"}
STACKS = {
    "staging": {"nodeGroups": {"workers": {"minSize": 2}}},
    "prod": {"masters": {"taints": []}, "workflow": {"after": ["staging"]}},
}


def merge(cluster, base):
    """Commit a new base, and return the commit."""
    (cluster.project / "stacks/base.yaml").write_text(yaml.safe_dump({"config": base}))
    git = ["git", "-C", cluster.project, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "stacks", "Pulumi.yaml"], ["commit", "--message=Change"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def run_workflow(cluster, commit):
    """Run the workflow's own commands, as GitHub would. Return each with its status, up to one that fails."""
    listed, ran = cluster.folder / "github-output", []
    cluster.run("env", f"GITHUB_OUTPUT={listed}", "keelson", "pr", "stacks")
    for wave in WAVES:
        for entry in outputs(listed)[wave.partition(".")[2]]:
            for step in JOBS[wave]["steps"]:
                if step.get("run", "").startswith(".venv/bin/keelson") and (
                    "if" not in step or entry["verify"]
                ):
                    line = Template(step["run"]).substitute(STACK=entry["stack"], GITHUB_SHA=commit)
                    done = cluster.run("keelson", *shlex.split(line)[1:], check=False, seconds=UP_SECONDS)
                    print(done.stdout[-1500:], done.stderr[-1500:])
                    ran.append((entry["stack"], "verify" if "if" in step else "apply", done.returncode))
                    if done.returncode:
                        return ran
    return ran


def prods_state(cluster):
    return cluster.run("pulumi", "stack", "export", "--stack=prod").stdout


def test_prod_is_untouched_when_staging_fails_verify(rehearsal):
    cluster = rehearsal
    cluster.begin("dev")
    cluster.stack_file.unlink()
    for name, own in STACKS.items():
        config = {"aws:region": "eu-west-1", "extends": ["base.yaml"], **own}
        (cluster.project / f"stacks/Pulumi.{name}.yaml").write_text(yaml.safe_dump({"config": config}))
    passed = [("staging", "apply", 0), ("staging", "verify", 0), ("prod", "apply", 0)]
    assert run_workflow(cluster, merge(cluster, BASE)) == passed
    cluster.run("keelson", "pr", "drift", "--stack=staging")
    before = prods_state(cluster)

    groups = cluster.run("pulumi", "stack", "output", "securityGroupIds", "--json", "--stack=staging").stdout
    ec2, group = cluster.aws("ec2"), json.loads(groups)["nodes"]
    rules = ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    highest = [rule for rule in rules if (rule["IpProtocol"], rule.get("ToPort")) == ("tcp", 65535)]
    ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=highest)
    commit = merge(cluster, BASE | {"tags": {"Release": "second-merge"}})
    assert run_workflow(cluster, commit) == [("staging", "apply", 0), ("staging", "verify", 1)]
    assert prods_state(cluster) == before

    drift = cluster.run("keelson", "pr", "drift", "--stack=staging", check=False)
    assert drift.returncode == 1 and "SecurityGroupIngressRule" in drift.stdout
    cluster.run("pulumi", "up", "--stack=staging", "--refresh", "--yes", "--skip-preview", seconds=UP_SECONDS)
    assert run_workflow(cluster, commit) == passed
    assert "second-merge" in prods_state(cluster)
