"""Specs from short configs, and a reader of user data."""

import json
from pathlib import Path

import yaml

from pulumi_keelson.render.names import Names
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.topology import groups

ACCOUNT, REGION = "123456789012", "eu-west-1"
NAMES = Names("shop", REGION, ACCOUNT)
STACKS = Path(__file__).parents[2] / "stacks"


def stack_config(**settings):
    """As Pulumi hands it to a program: full keys, and text for every value."""
    values = {"aws:region": REGION, "keelson:kubernetesVersion": "1.34.3"}
    values |= {key if ":" in key else f"keelson:{key}": value for key, value in settings.items()}
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}


def spec_of(**settings):
    return load_config(stack_config(**settings), "shop").spec


def group_of(spec, name):
    return next(group for group in groups(spec) if group.name == name)


def files_of(user_data):
    files = yaml.load(user_data, yaml.CSafeLoader)["write_files"]
    return {file["path"]: file["content"] for file in files}
