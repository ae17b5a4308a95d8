"""`keelson diff`: its inputs, and what it says beside the rolls."""

import json
import os
import subprocess
import sys

import pytest

from tests.review.support import REMOVE, diff, keelson, run_diff, stack

MASTERS = ["master-0", "master-1", "master-2"]
SINGLE = {"masters.count": 1}


def test_the_order_of_keys_and_the_names_of_files_are_no_change(tmp_path):
    files = {"a": "1", "b": "2"}
    (tmp_path / "Pulumi.dev.yaml").write_text(stack({"masters.labels": files}))
    (tmp_path / "Pulumi.prod.yaml").write_text(stack({"masters.labels": dict(reversed(files.items()))}))
    result = keelson("diff", tmp_path / "Pulumi.dev.yaml", tmp_path / "Pulumi.prod.yaml")
    assert (result.exit_code, result.stdout) == (0, "No setting changes.\n")


def test_a_pipe_takes_the_stacks_name_from_the_other_file(tmp_path):
    read, write = os.pipe()
    os.write(write, stack().encode())
    os.close(write)
    (tmp_path / "Pulumi.shop.yaml").write_text(stack({"clusterName": "shop"}))
    result = keelson("diff", f"/dev/fd/{read}", tmp_path / "Pulumi.shop.yaml")
    os.close(read)
    assert (result.exit_code, result.stdout) == (0, "No setting changes.\n")


def test_the_stacks_name_can_be_given(tmp_path):
    old, new = stack(), stack({"clusterName": "shop"})
    assert "--stack" in diff(tmp_path, old, new)["warnings"][-1]["message"]
    assert diff(tmp_path, old, new, "--stack", "shop")["errors"] == []


@pytest.mark.parametrize("old", ["", "# nothing yet\n", "encryptionsalt: v1:abc\n"])
def test_a_new_stack(tmp_path, old):
    found = diff(tmp_path, old, stack())
    assert (found["stack"], found["rolls"]) == ("created", [])
    assert found["added"] == [*MASTERS, "nodes-batch", "nodes-workers"]
    assert "3 members on the masters" in found["diagram"]


def test_only_an_empty_file_stands_for_no_stack(tmp_path):
    here, typo = tmp_path / "here.yaml", tmp_path / "typo.yaml"
    here.write_text(stack())
    for files in ((typo, here), (here, typo)):
        result = keelson("diff", *files)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "typo.yaml' does not exist" in result.stderr
    for files, says in (((os.devnull, here), "A new cluster"), ((here, os.devnull), "destroys nothing")):
        result = keelson("diff", *files)
        assert result.exit_code == 0 and says in result.stdout
    assert keelson("diff", os.devnull, os.devnull).exit_code == 1


def test_what_encrypts_the_secrets_is_no_setting(tmp_path):
    salted = stack(encryptionsalt="v1:one")
    assert run_diff(tmp_path, stack(), salted).stdout == "No setting changes.\n"
    for new in (stack(), stack(encryptionsalt="v1:two")):
        found = diff(tmp_path, salted, new)
        assert (found["settings"], [w["path"] for w in found["warnings"]]) == ([], ["encryptionsalt"])


def test_a_setting_outside_config_changes_nothing_and_is_named(tmp_path):
    found = diff(tmp_path, stack(), stack() + "keelson:tags: {team: web}\n")
    assert found["settings"] == []
    assert found["warnings"] == [
        {"path": "keelson:tags", "message": "is ignored by Pulumi; settings go under `config`"}
    ]


@pytest.mark.parametrize(
    ("new", "path"),
    [
        (stack({"network.cidr": "10.1.0.0/16", "kubelet.maxPods": 60}), "network.cidr"),
        (stack({"clusterName": "other"}), "clusterName"),
        (stack({"aws:region": "eu-west-2"}), "aws:region"),
        (stack({"etcd.main.volumeSize": 10}), "etcd.main.volumeSize"),
        (stack({"masters.count": 2}), "masters.count"),
        (stack({"masters.cloudConfig.runcmd": ["x" * 20_000]}), "masters"),
        ("config: [", ""),
        ("- a list", "config"),
    ],
    ids=range(8),
)
def test_a_refused_change_rolls_nothing(tmp_path, new, path):
    found = diff(tmp_path, stack(), new)
    assert ([error["path"] for error in found["errors"]], found["rolls"]) == ([path], [])
    assert run_diff(tmp_path, stack(), new).stdout.startswith("**This change is refused**")


@pytest.mark.parametrize(
    "fault",
    [{"network.cidr": "nonsense"}, {"network.serviceCidr": "100.64.0.0/32"}, {"kubernetesVersion": REMOVE}],
)
def test_mending_an_old_file_is_not_refused(tmp_path, fault):
    good = {"network.cidr": "10.9.0.0/16"}
    found = diff(tmp_path, stack(good | fault), stack(good))
    assert found["errors"] == []
    assert any("the old file has errors" in warning["message"] for warning in found["warnings"])


def test_an_old_error_elsewhere_hides_no_refusal(tmp_path):
    found = diff(tmp_path, stack({"masters.cont": 3}), stack({"network.cidr": "10.9.0.0/16"}))
    assert [error["path"] for error in found["errors"]] == ["network.cidr"]


@pytest.mark.parametrize("old", ["config: [", "Some prose.", "name: keelson\nruntime: python\n"])
def test_an_old_file_that_is_no_stack_file_fails(tmp_path, old):
    result = run_diff(tmp_path, old, stack())
    assert result.exit_code == 1
    assert "the old one can't be read" in result.stdout


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_secrets_and_other_namespaces_values_never_show(tmp_path, options):
    old = stack(
        {"apiCertificateKey": {"secure": "v1:HUSH1"}, "aws:secretKey": "HUSH2"}, encryptionsalt="HUSH3"
    )
    new = stack({"apiCertificateKey": {"secure": "v1:HUSH4"}, "aws:token": {"secure": "HUSH5"}})
    text = run_diff(tmp_path, old, new, *options).stdout
    assert all(key in text for key in ("apiCertificateKey", "aws:secretKey", "aws:token", "encryptionsalt"))
    misplaced = stack({"masters.labels.a": {"secure": "v1:HUSH6"}})
    for files in ((old, misplaced), (misplaced, old)):
        text += run_diff(tmp_path, *files, *options).stdout
    assert "HUSH" not in text


def test_a_long_value_shows_as_a_digest(tmp_path):
    def files(content):
        return stack({"masters.cloudConfig.runcmd": ["QUJD" * 200 + content]})

    [setting] = diff(tmp_path, files("a"), files("b"))["settings"]
    assert setting["old"] != setting["new"]
    assert len(json.dumps(setting["new"])) < 100


@pytest.mark.parametrize(
    ("old", "new", "steps"),
    [
        (SINGLE, {}, [("main", "join", MASTERS[1:])]),
        ({}, SINGLE, [("main", "leave", MASTERS[1:])]),
        ({}, {"etcd.events.enabled": True}, [("events", "found", MASTERS), ("main", "replace", MASTERS)]),
        ({"etcd.events.enabled": True}, {}, [("main", "replace", MASTERS), ("events", "delete", MASTERS)]),
        (
            {},
            {"etcd.main.placement": "dedicated"},
            [("main", "join", ["etcd-main-0", "etcd-main-1", "etcd-main-2"]), ("main", "leave", MASTERS)],
        ),
        ({}, {"nodeGroups.batch.generation": 1}, []),
    ],
)
def test_etcds_steps(tmp_path, old, new, steps):
    assert [tuple(step.values()) for step in diff(tmp_path, stack(old), stack(new))["etcd"]] == steps


@pytest.mark.parametrize(
    ("old", "edits", "outages"),
    [
        ({}, {"masters.generation": 1}, []),
        (SINGLE, {"masters.generation": 1}, [("api", True)]),
        (SINGLE, {"nodeGroups.batch.generation": 1}, []),
        (SINGLE | {"apiServers.count": 2}, {"masters.generation": 1}, [("api", True)]),
        (SINGLE, {"replace": ["i-0123456789abcdef0"]}, [("api", False)]),
        ({}, {"api.loadBalancer": "internal"}, [("endpoint", True)]),
        ({"api.publicName": "a.example.com"}, {"api.publicName": "b.example.com"}, [("endpoint", True)]),
        ({"nodeGroups.batch.maxUnavailable": 1}, {"nodeGroups.batch.generation": 1}, [("capacity", True)]),
        (
            {"etcd.events": {"enabled": True, "placement": "dedicated", "members": 1}},
            {"etcd.events.generation": 1},
            [("events", True)],
        ),
    ],
)
def test_the_expected_outage(tmp_path, old, edits, outages):
    found = diff(tmp_path, stack(old), stack(old | edits))
    assert found["errors"] == []
    assert [(outage["of"], outage["certain"]) for outage in found["outages"]] == outages


def test_only_new_ids_are_replaced(tmp_path):
    one, two = "i-0123456789abcdef0", "i-0123456789abcdef1"
    assert diff(tmp_path, stack({"replace": [one]}), stack({"replace": [one, two]}))["replace"] == [two]
    assert diff(tmp_path, stack({"replace": [one]}), stack())["replace"] == []


def test_the_diagram_comes_only_with_a_new_topology(tmp_path):
    assert diff(tmp_path, stack(), stack({"nodeGroups.workers.maxSize": 20}))["diagram"] is None
    new = {"apiServers.count": 2, "nodeGroups.batch": REMOVE, "masters.count": 5}
    drawn = diff(tmp_path, stack(), stack(new))["diagram"]
    assert '["apiServers<br>2 machines<br>added"]:::added' in drawn
    assert '["masters<br>5 machines<br>was: 3 machines"]:::changed' in drawn
    assert '["batch<br>1 node<br>removed"]:::removed' in drawn


def test_the_diagram_spells_a_groups_name(tmp_path):
    drawn = diff(tmp_path, stack(), stack({"nodeGroups.gpu_pool": {}, "nodeGroups.a-_b_-c": {}}))["diagram"]
    assert '["gpu_pool<br>' in drawn and '["a-#95;b#95;-c<br>' in drawn


def test_the_diagram_of_many_groups_keeps_those_that_change(tmp_path):
    many = {f"nodeGroups.g{n}": {} for n in range(30)}
    drawn = diff(tmp_path, stack(many), stack(many | {"nodeGroups.zebra": {}}))["diagram"]
    assert "zebra" in drawn and "21 more node groups" in drawn


def test_it_imports_neither_pulumi_nor_boto3(tmp_path):
    run_diff(tmp_path, stack(), stack({"kubelet.maxPods": 60}))
    program = (
        "import sys; from pulumi_keelson.cli.main import main;"
        "main(['diff', 'old.yaml', 'new.yaml'], standalone_mode=False);"
        "print({'pulumi', 'boto3', 'botocore', 'requests'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "Rolls" in output and output.endswith("set()\n")


def test_going_back_one_minor_version_may_revert_a_failed_upgrade_and_two_cannot(tmp_path):
    found = diff(tmp_path, stack(), stack({"kubernetesVersion": "1.32.3"}))
    assert (found["errors"], bool(found["rolls"])) == ([], True)
    said = [warning["message"] for warning in found["warnings"] if warning["path"] == "kubernetesVersion"]
    assert any("unless it reverts a change that never completed: can't go back" in text for text in said)
    found = diff(tmp_path, stack({"kubernetesVersion": "1.34.3"}), stack({"kubernetesVersion": "1.32.3"}))
    assert [error["path"] for error in found["errors"]] == ["kubernetesVersion"]
