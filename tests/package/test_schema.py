import json
import re
import runpy
from functools import cache

import pytest
import yaml
from jsonschema import Draft7Validator

from pulumi_keelson.cli.schema import stack_schema
from pulumi_keelson.spec.findings import Report
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.loading.stack_file import read_stack_file
from pulumi_keelson.spec.tables import table
from tests.package.support import ROOT
from tests.spec.support import findings, load, values_of
from tests.spec.test_verdicts import read_cases

TOOL = runpy.run_path(str(ROOT / "tools/reference.py"))
# The schema does not look inside these.
OTHER_PROGRAMS_DOCUMENTS = r"extraArgs|iamStatements|auditLog\.rules|cloudConfig\.\w+[.\[]"
CASES = [case.values for case in read_cases()]


@cache
def validator():
    return Draft7Validator(stack_schema())


def objections(config, **rest):
    return [
        f"{error.json_path}: {error.message}" for error in validator().iter_errors({"config": config, **rest})
    ]


def as_text(value):
    """As `pulumi config set` leaves a value that is given without --path."""
    return value if isinstance(value, str) else json.dumps(value)


def with_text_leaves(value):
    if isinstance(value, dict):
        return {key: with_text_leaves(item) for key, item in value.items()}
    return list(map(with_text_leaves, value)) if isinstance(value, list) else as_text(value)


@pytest.mark.parametrize("name", ["stack.schema.json", "docs/reference.md"])
def test_generated_files_are_fresh(name):
    is_fresh = (ROOT / name).read_text() == TOOL["generated"]()[name]
    assert is_fresh, f"{name} is stale; refresh it with `{TOOL['COMMAND']}`"


def test_it_is_a_schema():
    Draft7Validator.check_schema(stack_schema())


@pytest.mark.parametrize("file", sorted(ROOT.glob("stacks/Pulumi.*.yaml")), ids=lambda file: file.name)
def test_it_accepts_the_stacks(file):
    assert objections(**read_stack_file(file, Report())) == []


@pytest.mark.parametrize(
    "form", [lambda value: value, as_text, with_text_leaves], ids=["yaml", "json", "text"]
)
def test_it_accepts_what_check_accepts(form):
    configs = [{key: form(value) for key, value in values_of(case).items()} for case, _ in CASES]
    refused = [(config, found) for config in configs if (found := objections(config))]
    assert len(refused) < len(configs)
    assert [found for config, found in refused if not findings(load_config, config, "shop")[0]] == []


def test_it_rejects_the_keys_that_check_does_not_know():
    words = ("is not a setting", "is not a field of")
    unknown = [
        case
        for case, verdict in CASES
        if verdict.startswith("error") and not re.search(OTHER_PROGRAMS_DOCUMENTS, verdict.partition(": ")[0])
        if any(word in error.message for error in findings(load, case)[0] for word in words)
    ]
    assert len(unknown) > 5
    assert [case for case in unknown if not objections(values_of(case))] == []


def test_it_accepts_what_pulumi_writes():
    document = yaml.safe_load("""
        encryptionsalt: v1:abc=:v1:def
        secretsprovider: awskms://alias/pulumi
        encryptedkey: AQID
        environment: [aws-login]
        shared: &shared {minSize: "2", taints: ["a=b:NoSchedule", {key: c, effect: NoExecute}]}
        config:
          aws:region: eu-west-1
          aws:secretKey: {secure: v1:abc}
          pulumi:tags: {team: web}
          kubernetesVersion: 1.34.3
          keelson:config:clusterName: shop
          keelson:deletionProtection: "true"
          keelson:apiCertificateKey: {secure: v1:abc}
          keelson:kubelet: {evictionHard: {memory: {available: 1Gi}}}
          keelson:nodeGroups: {web: *shared, batch: {spot: {enabled: true, maxPrice: 0.05}}}
    """)
    assert objections(**document) == []


@pytest.mark.parametrize(
    "config",
    [
        "keelson:master: {}",
        "master: {}",
        "keelson:region: eu-west-1",
        "masters: {cuont: 3}",
        "keelson:config:masters: {count: three}",
        "keelson:nodeGroups: {web: {kubelet: {maxPod: 60}}}",
        "keelson:nodeGroups: {web: {minSize: -1}}",
        "keelson:nodeGroups: {web: {taints: [a=b]}}",
        "keelson:nodeGroups: {web: {taints: [{key: a}]}}",
        "keelson:kubelet: {logging: {fromat: json}}",
        "keelson:kubelet: {failSwapOn: maybe}",
        "keelson:featureGates: {NoSuchGate: true}",
        "keelson:network: {topology: privat}",
        "keelson:masters: {cloudConfig: {runcmds: []}}",
        "keelson:network: private",
        "keelson:kubernetesVersion: 1.30",
        "keelson:apiCertificateKey: in the clear",
    ],
)
def test_it_rejects(config):
    assert objections(yaml.safe_load(config)) != []


def test_it_completes_every_kubelet_field_that_a_stack_may_set():
    offered = stack_schema()["definitions"]["Kubelet"]["properties"]
    assert offered.keys() == set().union(*table("kubelet").values())
    assert "integer" in offered["maxPods"]["type"]
