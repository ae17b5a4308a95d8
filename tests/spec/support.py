"""Loads a small valid stack with some settings laid over it."""

import yaml

from pulumi_keelson.spec.findings import ConfigError
from pulumi_keelson.spec.kubelet.settings import merged
from pulumi_keelson.spec.loading.load import load_config

BASE = {"kubernetesVersion": "1.34.10", "containerdVersion": "2.1.9", "nodeGroups": {"web": {"maxSize": 3}}}


def values_of(settings):
    """`settings` is a map, or the YAML of one without its outer braces."""
    if isinstance(settings, str):
        settings = yaml.load(f"{{{settings}}}", yaml.CSafeLoader)
    return {"aws:region": "eu-west-1"} | {
        f"keelson:{key}": value for key, value in merged(BASE, settings).items()
    }


def load(settings):
    return load_config(values_of(settings), "shop")


def findings(attempt, *arguments):
    """The errors and the warnings."""
    try:
        return [], attempt(*arguments).warnings
    except ConfigError as refusal:
        return refusal.errors, refusal.warnings


def assert_only(found, path, words):
    assert [finding.path for finding in found] == [path], found
    assert words in found[0].message


def assert_verdict(settings, verdict):
    """`verdict` is "ok", "error PATH: words" or "warning PATH: words"; nothing else may be found."""
    errors, warnings = findings(load, settings)
    kind, _, rest = verdict.partition(" ")
    if kind == "ok":
        assert (errors, warnings) == ([], [])
        return
    path, _, words = rest.partition(": ")
    if kind == "warning":
        assert errors == []
    assert_only(errors if kind == "error" else warnings, path, words)
