"""The examples in the pages on configuration and on the library work as they are printed."""

import re

import pulumi_aws as aws
import pytest
import yaml
from jsonschema import Draft7Validator

import pulumi_keelson
from pulumi_keelson.cli.schema import stack_schema
from pulumi_keelson.spec.loading.load import load_config
from tests.package.support import blocks
from tests.program import rig

LEAST = {
    "aws:region": "eu-west-1",
    "keelson:kubernetesVersion": "1.34.10",
    "keelson:containerdVersion": "2.1.9",
    "keelson:nodeGroups": {"workers": {}},
}


@pytest.mark.parametrize(
    "text",
    [text for page in ("configuration", "nodes") for text in blocks(page, "yaml") if "extends" not in text],
    ids=lambda text: re.findall(r"keelson:\w+", text)[-1],
)
def test_stack_files(text):
    document = yaml.safe_load(text)
    if "config" not in document:
        secrets = {name: {"secure": "v1:x"} for name in re.findall(r"[sS]ecret: ([\w-]+)", text)}
        document = {"config": LEAST | document | ({"keelson:secrets": secrets} if secrets else {})}
    assert [w for w in load_config(document["config"], "shop").warnings if "GPU" not in w.message] == []
    Draft7Validator(stack_schema()).validate(document)


def test_programs():
    first, with_a_group, _, in_another_account, with_a_role = blocks("library", "python")

    def program():
        names = {name: getattr(pulumi_keelson, name) for name in pulumi_keelson._MODULES}
        names |= {"aws": aws, "bucket": aws.s3.Bucket("assets")}
        exec(first.replace("ClusterSpec(", "ClusterSpec(iam={'publish_issuer': True},"), names)
        exec(in_another_account + with_a_role + with_a_group, names)
        return names["cluster"]

    built = rig.run({}, program)
    assert [
        "assumeRoles" in str(guard["access"]) and "210987654321" in str(guard["access"])
        for guard in (built.by_id["Guard/shop"], built.by_id["Guard/other"])
    ] == [False, True]
    assert "Bucket/assets/*" in built.by_id["RolePolicy/web"]["policy"]
    assert built.by_id["AddedGroupRoll/gpu"]["groups"]["nodes-gpu"]["maxSize"] == 4


def test_the_program_of_parts():
    first, _, of_parts, *_ = blocks("library", "python")

    def program():
        names = {name: getattr(pulumi_keelson, name) for name in pulumi_keelson._MODULES}
        exec(first.partition("cluster = ")[0] + of_parts, names)
        return names["web"]

    assert len(rig.run({}, program).all("Group")) == 4
