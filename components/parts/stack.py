"""A cluster's arguments, and how the stack's config becomes them."""

from dataclasses import dataclass, field

import pulumi
from pulumi.runtime import config

from ..operations.access import AwsAccess
from ..render.limits import all_errors
from ..spec.findings import ConfigError
from ..spec.loading.load import load_config
from ..spec.models.cluster import ClusterSpec


@dataclass(frozen=True)
class ClusterArgs:
    spec: ClusterSpec
    access: AwsAccess = field(default_factory=AwsAccess)  # must name the identity of the AWS provider in use
    api_certificate_key: pulumi.Input[str] | None = None  # the key of spec.api.certificate
    checked: ClusterSpec | None = field(default=None, repr=False)  # a spec that needs no second check


def load_stack() -> ClusterArgs:
    """Return the arguments that the stack's config describes, or end the program with all its errors."""
    values = config.get_config_env() | config.CONFIG.get()
    try:
        loaded = load_config(values, pulumi.get_stack(), list(filter(config.is_config_secret, values)))
    except ConfigError as refusal:
        raise pulumi.RunError(str(ConfigError(all_errors(refusal)))) from None
    for warning in loaded.warnings:
        pulumi.warn(str(warning))
    key = pulumi.Config("keelson").get_secret("apiCertificateKey")
    return ClusterArgs(loaded.spec, AwsAccess.from_config(values), key, checked=loaded.spec)
