"""examples/two-clusters, and the names that a program imports."""

import runpy
from collections import Counter

import pytest
import yaml

import pulumi_keelson
from tests.package.support import ROOT
from tests.program import rig

EXAMPLE = ROOT / "examples/two-clusters"
# The inputs that must be unique in an account, or in its region.
AWS_NAMES = {"Bucket": "bucket"} | dict.fromkeys(
    ("Group", "InstanceProfile", "LaunchTemplate", "Role", "SecurityGroup"), "name"
)


@pytest.fixture(scope="module")
def program():
    """With both clusters in one region, the harder case for names, and the one whose zones the mocks know."""
    config = yaml.safe_load((EXAMPLE / "Pulumi.demo.yaml").read_text())["config"]
    region = config["aws:region"]
    # The mocks' project is called keelson.
    values = {"aws:region": region, "keelson:standbyRegion": region}
    return rig.run(values, lambda: runpy.run_path(str(EXAMPLE / "__main__.py"))["primary"], "demo")


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def parts_of(program, name):
    [cluster] = [found for found in program.resources if found.id == f"Cluster/{name}"]
    urns = {cluster.urn}
    for resource in program.resources:  # a parent is registered before its children
        if resource.request.parent in urns:
            urns.add(resource.urn)
            yield resource


def test_no_urn_collides(program):
    assert len(program.all("Vpc")) == 2
    assert repeated(resource.urn for resource in program.resources) == []


@pytest.mark.parametrize(("kind", "key"), AWS_NAMES.items())
def test_no_aws_name_collides(program, kind, key):
    names = [
        found.inputs.get(key) or found.inputs[f"{key}Prefix"]
        for found in program.all(kind)
        if found.request.type.startswith("aws:")
    ]
    assert len(names) >= 2
    assert repeated(names) == []


def test_each_clusters_aws_resources_use_its_provider(program):
    for name, is_explicit in (("primary", False), ("standby", True)):
        providers = {
            part.request.provider for part in parts_of(program, name) if part.request.type.startswith("aws:")
        }
        assert ["pulumi:providers:aws::standby::" in provider for provider in providers] == [is_explicit]


def test_the_programs_own_objects_go_into_the_right_cluster(program):
    shops = [found for found in program.all("ConfigMap") if found["metadata"]["name"] == "shop"]
    assert len(shops) == 2
    for shop in shops:
        [provider] = [
            found for found in program.all("kubernetes") if shop.request.provider.startswith(found.urn + "::")
        ]
        kubeconfig = yaml.safe_load(provider["kubeconfig"])
        assert kubeconfig["clusters"][0]["name"] == f"demo-{shop['data']['site']}"


def test_every_exported_name_resolves():
    assert [getattr(pulumi_keelson, name).__name__ for name in pulumi_keelson._MODULES] == [
        *pulumi_keelson._MODULES
    ]
