"""A cluster's arguments, and how the stack's config becomes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
from pulumi.runtime import config

from ..operations.access import AwsAccess
from ..render.limits import all_errors
from ..spec.findings import ConfigError
from ..spec.loading.layers import place_of_program
from ..spec.loading.load import SECRETS, load_config
from ..spec.models.cluster import ClusterSpec


@dataclass(frozen=True)
class ClusterArgs:
    spec: ClusterSpec
    access: AwsAccess = field(default_factory=AwsAccess)  # must name the identity of the AWS provider in use
    api_certificate_key: pulumi.Input[str] | None = None  # the key of spec.api.certificate
    checked: ClusterSpec | None = field(default=None, repr=False)  # a spec that needs no second check
    secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict, repr=False)  # by {secret: NAME}


def load_stack() -> ClusterArgs:
    """Return the arguments that the stack's config describes, or end the program with all its errors."""
    values = config.get_config_env() | config.CONFIG.get()
    try:
        loaded = load_config(
            values, pulumi.get_stack(), list(filter(config.is_config_secret, values)), place_of_program()
        )
    except ConfigError as refusal:
        raise pulumi.RunError(str(ConfigError(all_errors(refusal)))) from None
    for warning in loaded.warnings:
        pulumi.warn(str(warning))
    key = pulumi.Config("keelson").get_secret("apiCertificateKey")
    held = pulumi.Config("keelson").get_secret_object(SECRETS)
    secrets = {name: held[name] for name in loaded.spec.secrets} if held is not None else {}
    return ClusterArgs(loaded.spec, AwsAccess.from_config(values), key, loaded.spec, secrets)
