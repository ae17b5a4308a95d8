"""Imports the fixtures, with changes laid over them."""

import json
from pathlib import Path

import pytest

from pulumi_keelson.kops.convert import convert
from pulumi_keelson.kops.documents import parse
from pulumi_keelson.spec.findings import ConfigError
from pulumi_keelson.spec.loading.load import load_config

FIXTURES = Path(__file__).with_name("fixtures")


def documents(fixture):
    return parse((FIXTURES / f"{fixture}.yaml").read_bytes())


def group(name, **spec):
    return {
        "apiVersion": "kops.k8s.io/v1alpha2",
        "kind": "InstanceGroup",
        "metadata": {"name": name},
        "spec": spec,
    }


def small(cluster="", master="", workers="", more=()):
    """Each change is the YAML of a map without its braces. null removes a field."""
    found = documents("small")
    for document, change in zip(found, (cluster, master, workers), strict=True):
        spec = document["spec"] | parse(f"{{{change}}}")[0]
        document["spec"] = {key: value for key, value in spec.items() if value is not None}
    return [*found, *more]


def run(manifests, **options):
    return convert(json.dumps(manifests).encode(), **options)


def imported(manifests, **options):
    """The spec that the loader makes of the result, and the report."""
    result = run(manifests, **options)
    return load_config(result.config, "any").spec, result.report()


def refusal(manifests, **options):
    with pytest.raises(ConfigError) as caught:
        run(manifests, **options)
    return [str(error) for error in caught.value.errors]
