"""Ends the program, with every error and no traceback, if a spec can't be built."""

from collections.abc import Collection, Mapping
from functools import partial

import pulumi

from ..render.limits import user_data_errors
from ..spec.checks.cluster import check
from ..spec.findings import ConfigError, Finding
from ..spec.models.cluster import ClusterSpec
from ..spec.readers.deferred import filled_in, malformed, outputs_in
from ..spec.secrets import all_references
from .stack import ClusterArgs


def check_cluster(args: ClusterArgs) -> None:
    errors: list[Finding] = []
    if args.spec is not args.checked:
        errors, warnings = check(args.spec)
        _warn(args.spec, warnings)
        errors += lacking_secrets(args.spec, args.secrets)
    errors = errors or user_data_errors(args.spec)
    if args.spec.api.certificate and args.api_certificate_key is None:
        errors.append(Finding("api.certificate", "needs its private key; pass api_certificate_key"))
    _refuse(errors)


def lacking_secrets(spec: ClusterSpec, given: Collection[str]) -> list[Finding]:
    return [
        Finding(path, f"names the secret {name}; pass it in ClusterArgs.secrets")
        for path, name in all_references(spec).items()
        if name not in given
    ]


def check_addition(before: ClusterSpec, after: ClusterSpec) -> None:
    """Check a cluster that has gained a node group, without repeating its earlier warnings."""
    errors, warnings = check(after)
    earlier = check(before)[1]
    _warn(after, [warning for warning in warnings if warning not in earlier])
    _refuse(errors + lacking_secrets(after, after.secrets) or user_data_errors(after))


def outputs_checked(
    spec: ClusterSpec, section: object
) -> list[pulumi.Resource] | pulumi.Output[list[pulumi.Resource]]:
    """Return a `depends_on` that holds a resource back until the outputs in this section of the spec pass.

    Each is also checked alone, since a preview may know some of them and not others.
    """
    if not (outputs := outputs_in(section)):
        return []
    alone = [
        pulumi.Output.all(**{placeholder: output}).apply(partial(_check_known, spec))
        for placeholder, output in outputs.items()
    ]
    together = pulumi.Output.all(**outputs).apply(partial(_check_known, spec))
    return pulumi.Output.all(*alone, together).apply(lambda _: [])


def _check_known(spec: ClusterSpec, known: Mapping[str, object]) -> None:
    _refuse(malformed(spec, known) or check(filled_in(spec, known))[0])


def _warn(spec: ClusterSpec, warnings: Collection[Finding]) -> None:
    for warning in warnings:
        pulumi.warn(f"{spec.cluster_name}: {warning}")


def _refuse(errors: Collection[Finding]) -> None:
    if errors:
        raise pulumi.RunError(str(ConfigError(errors)))
