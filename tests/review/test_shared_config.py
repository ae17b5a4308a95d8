"""Settings that stacks share, through `extends` or Pulumi.yaml: every command must see the same result."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from pulumi_keelson.cli.schema import stack_schema
from pulumi_keelson.spec.loading.load import load_file
from tests.review.support import keelson, stack

DEV, PROD, BASE = "stacks/Pulumi.dev.yaml", "stacks/Pulumi.prod.yaml", "stacks/base.yaml"
PROJECT = {"name": "keelson", "stackConfigDir": "stacks"}
SHARED = {
    "keelson:kubernetesVersion": "1.34.10",
    "keelson:kubelet": {"maxPods": 60, "evictionHard": {"memory.available": "200Mi"}},
    "keelson:nodeGroups": {"workers": {"maxSize": 9, "taints": ["a=b:NoSchedule"]}, "batch": {}},
}


def file(config):
    return yaml.safe_dump({"config": config})


def extending(config=None, bases=("base.yaml",)):
    return file({"aws:region": "eu-west-1", "keelson:extends": list(bases), **(config or {})})


@pytest.fixture
def shared(project):
    project.commit(
        {BASE: file(SHARED), DEV: extending(), PROD: extending({"keelson:kubelet": {"maxPods": 40}})}
    )
    return project


def spec_of(project, config, **options):
    project.commit({DEV: extending(config, **options)})
    return load_file(project.folder / DEV).spec


def errors():
    return [
        f"{e['path']}: {e['message']}" for e in json.loads(keelson("check", DEV, "--json").stdout)["errors"]
    ]


def test_maps_merge_lists_are_replaced_and_null_takes_out(shared):
    spec = spec_of(shared, {"keelson:nodeGroups": {"workers": {"taints": ["c=d:NoSchedule"]}, "batch": None}})
    ((name, group),) = spec.node_groups.items()
    assert (name, group.max_size, [taint.key for taint in group.taints]) == ("workers", 9, ["c"])


@pytest.mark.parametrize("as_set", [{"memory.available": "1Gi"}, {"memory": {"available": "1Gi"}}])
def test_config_set_wins_however_it_spells_a_key(shared, as_set):
    kubelet = spec_of(shared, {"keelson:kubelet": {"evictionHard": as_set}}).kubelet
    assert (kubelet["maxPods"], kubelet["evictionHard"]) == (60, {"memory.available": "1Gi"})


def test_a_later_base_wins_and_names_its_own_bases_from_where_it_lies(shared):
    shared.commit({"more/small.yaml": file({"extends": ["../stacks/base.yaml"], "kubelet": {"maxPods": 30}})})
    assert spec_of(shared, {}, bases=["../more/small.yaml", "base.yaml"]).kubelet["maxPods"] == 30


@pytest.mark.parametrize(
    ("base", "words"),
    [
        (None, ("extends: ", "base.yaml")),
        (file({"extends": ["base.yaml"]}), ("circle", "base.yaml extends stacks/base.yaml")),
        ("config: [", ("extends: ", "base.yaml is not valid YAML")),
        ("kubelet: {}", ("base.yaml must have its settings under `config`",)),
        (file(SHARED | {"keelson:kubelet": {"maxPod": 1}}), ("kubelet.maxPod: ", "(in stacks/base.yaml)")),
        (file(SHARED | {"aws:profile": "x"}), ("aws:profile: can't be in a base",)),
        (file(SHARED | {"secrets": {"a": {"secure": "v1:x"}}}), ("each stack has its own key",)),
    ],
)
def test_an_error_names_the_file(shared, base, words):
    shared.commit({BASE: base})
    (error,) = errors()
    assert [word for word in words if word not in error] == []


def test_a_change_to_a_base_reviews_the_stacks_that_use_it_as_they_use_it(shared):
    shared.commit({"stacks/Pulumi.apart.yaml": stack()})
    shared.propose({BASE: file(SHARED | {"keelson:kubelet": SHARED["keelson:kubelet"] | {"maxPods": 50}})})
    dev, prod = keelson("pr", "check").stdout.split("## Stack `")[1:]
    assert dev.startswith("dev") and "| `kubelet.maxPods` | `60` | `50` |" in dev
    assert prod.startswith("prod") and "No setting changes." in prod


def test_the_schema_takes_a_stack_that_leaves_its_version_to_a_base():
    Draft7Validator(stack_schema()).validate(yaml.safe_load(extending()))


def test_the_projects_config_is_read_and_a_stacks_key_replaces_its_whole(project):
    config = {
        "kubernetesVersion": "1.34.10",
        "kubelet": {"value": {"maxPods": 60}},
        "aws:region": "eu-west-1",
    }
    files = {DEV: file({"keelson:tags": {"a": "b"}}), PROD: file({"keelson:kubelet": {"kubeAPIQPS": 9}})}
    project.commit({"Pulumi.yaml": yaml.safe_dump(PROJECT | {"config": config}), **files})
    kubelets = [load_file(project.folder / name).spec.kubelet for name in files]
    assert kubelets == [{"maxPods": 60}, {"kubeAPIQPS": 9}]
    config["kubelet"] = {"value": {"maxPods": -1}}
    project.propose({"Pulumi.yaml": yaml.safe_dump(PROJECT | {"config": config})})
    result = keelson("pr", "check")
    assert result.exit_code == 1 and result.stdout.count("(in Pulumi.yaml)") == 1
