"""What machines boot with and may do, in files that make a change plain in review."""

import json

import pytest

from pulumi_keelson.render.agent_archive import agent_archive
from pulumi_keelson.render.policies import etcd_policy, role_policy
from pulumi_keelson.render.user_data import user_data
from pulumi_keelson.spec.topology import Role
from tests.render.goldens import REFRESH, assert_golden
from tests.render.specs import NAMES, group_of, spec_of

KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234"


def policy_of(group, **settings):
    spec = spec_of(
        apiServers={"count": 1}, etcd={"main": {"placement": "dedicated"}}, nodeGroups={"web": {}}, **settings
    )
    return role_policy(spec, group_of(spec, group), NAMES)


POLICIES = {
    "master": policy_of("master-0"),
    "api-server": policy_of("api-server-0"),
    "etcd-host": policy_of("etcd-main-0"),
    "worker": policy_of("nodes-web"),
    "worker-with-options": policy_of(
        "nodes-web", access={"ssm": True}, iam={"pullFromEcr": True}, security={"kmsKeyArn": KEY}
    ),
    "member-of-main": etcd_policy("main", Role.MASTER, NAMES, "backups", None),
    "member-of-events": etcd_policy("events", Role.ETCD_EVENTS, NAMES, "backups", KEY),
}


@pytest.mark.parametrize(("name", "group"), [("master", "master-0"), ("worker", "nodes-web")])
def test_user_data(name, group):
    spec = spec_of(etcd={"events": {"enabled": True, "placement": "dedicated"}}, nodeGroups={"web": {}})
    text = user_data(spec, group_of(spec, group), NAMES)
    assert_golden(f"user-data-{name}.yaml", text.replace(agent_archive().sha256, "AGENT-HASH"))


@pytest.mark.parametrize("name", POLICIES)
def test_policy(name):
    assert_golden(f"policy-{name}.json", json.dumps(POLICIES[name], indent=2) + "\n")


def test_a_golden_file_is_rewritten_only_on_request_and_that_run_fails(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("old\n")
    monkeypatch.delenv(REFRESH, raising=False)
    with pytest.raises(pytest.fail.Exception, match=rf"-old\n\+new\n.*{REFRESH}=1"):
        assert_golden("file", "new\n", tmp_path)
    monkeypatch.setenv(REFRESH, "1")
    with pytest.raises(pytest.fail.Exception, match="was rewritten"):
        assert_golden("file", "new\n", tmp_path)
    assert (tmp_path / "file").read_text() == "new\n"
