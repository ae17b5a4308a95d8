"""Checks the values of the control-plane components' flags."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from .findings import listed, shown, suggestion
from .readers import names, units, values
from .readers.kubelet_values import CONTENT_TYPES, INT32, TLS_CURVES, TLS_VERSIONS
from .readers.values import Reader, matching, one_of, whole_between
from .versions import Release

TRUE = ("1", "t", "T", "true", "True", "TRUE")
FALSE = ("0", "f", "F", "false", "False", "FALSE")
_UNUSABLE_PLUGINS = {
    "AlwaysDeny": "it refuses every request",
}
PLUGINS_WITH_A_FILE = ("EventRateLimit", "ImagePolicyWebhook")
_NEEDED_PLUGINS = {
    "NodeRestriction": "it confines each node to its own objects",
    "ServiceAccount": "pods need tokens",
}
# Each controller's name and older alias.
_NEEDED_CONTROLLERS = (
    ("certificatesigningrequest-signing-controller", "csrsigning"),
    ("clusterrole-aggregation-controller", "clusterrole-aggregation"),
    ("daemonset-controller", "daemonset"),
    ("deployment-controller", "deployment"),
    ("endpointslice-controller", "endpointslice"),
    ("node-lifecycle-controller", "nodelifecycle"),
    ("replicaset-controller", "replicaset"),
    ("serviceaccount-controller", "serviceaccount"),
    ("serviceaccount-token-controller", "serviceaccount-token"),
)


def matches(flag: str, patterns: str) -> bool:
    """True if the flag matches one of these space-separated glob patterns.

    Compiling a pattern is slow, so a quick test for its literal parts comes first.
    """
    return any(
        all(piece in flag for piece in pattern.split("*")) and fnmatchcase(flag, pattern)
        for pattern in patterns.split()
    )


def _items(value: str) -> list[str]:
    return value.split(",") if value else []


def _each(read: Reader[Any]) -> Reader[Any]:
    return lambda value: [read(item) for item in _items(value)]


def _boolean(value: str) -> None:
    if value not in TRUE + FALSE:
        raise values.expected("true or false", value)


def _integer(low: int, high: int) -> Reader[int]:
    # Go would read a leading zero as octal.
    return lambda value: whole_between(low, high)(matching(r"0|-?[1-9]\d*", "a whole number")(value))


def _number_up_to(high: float) -> Reader[None]:
    def read(value: str) -> None:
        if not 0 <= values.number(value) <= high:
            raise values.expected(f"from 0 to {high:g}", value)

    return read


def _lasting(seconds: float) -> Reader[None]:
    def read(value: str) -> None:
        if units.seconds(units.duration(value)) < seconds:
            raise values.expected(f"at least {seconds:g}s", value)

    return read


def _address(value: str) -> None:
    if not names.is_address(value):
        raise values.expected("an IP address", value)


def _port_range(value: str) -> None:
    ends = re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", value)
    if not (ends and 0 < int(ends[1]) <= int(ends[2]) <= 65535):
        raise values.expected("a range of ports such as 30000-32767", value)


def _authorization_mode(value: str) -> None:
    modes = _items(value)
    if len(set(modes)) < len(modes) or not {"Node", "RBAC"} <= set(modes) <= {
        "Node",
        "RBAC",
        "Webhook",
        "ABAC",
    }:
        raise values.expected("Node,RBAC, which nodes need, and at most Webhook or ABAC as well", value)


def _cors_origin(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{shown(pattern)} is not a regular expression: {error}") from None
    if not (("^" in pattern or "//" in pattern) and ("$" in pattern or ":" in pattern)):
        raise values.expected("patterns that pin both ends of a host, such as //example.com(:|$)", pattern)


def _hsts_directive(directive: str) -> None:
    matching(r" *(max-age=\d+|includeSubDomains|preload) *", "max-age=N, includeSubDomains or preload")(
        directive
    )


def _runtime_config(entry: str) -> None:
    groups = r"rbac\.authorization|certificates|coordination|discovery"
    api = matching(
        r" ?(api/[a-z]+|([a-z0-9.-]*/)?v\d\w*(/[a-z]+)?)(=(true|false))?", "group/version=true or false"
    )(entry)
    if re.fullmatch(
        rf" ?(api/all|api/ga|(api/|apps/|/|({groups})\.k8s\.io/)?v1)=false",
        api,
    ):
        raise ValueError(f"{api} turns off an API that the cluster needs")


_BY_TYPE: dict[str, Reader[Any]] = {
    "bool": _boolean,
    "duration": units.duration,
    "float": values.number,
    "float32": values.number,
    "int": _integer(0, 2**63 - 1),
    "int32": _integer(0, INT32),
    "ip": _address,
    "Level": _integer(0, INT32),
    "mapStringString": _each(matching(r"[^=]+=.*", "key=value")),
    "pattern=N,...": _each(matching(r"[^=]+=\d+", "pattern=level")),
    "portRange": _port_range,
    "quantity": units.whole_quantity,
}
_BY_NAME: dict[str, Reader[Any]] = {
    "audit-*-mode": one_of("batch", "blocking", "blocking-strict"),
    "audit-*-version": one_of("audit.k8s.io/v1"),
    "audit-log-format": one_of("json", "legacy"),
    "*-webhook-version": one_of("v1", "v1beta1"),
    "authorization-mode": _authorization_mode,
    "attach-detach-reconcile-sync-period request-timeout": _lasting(1),
    "*concurrent-service-endpoint-syncs": _integer(1, 50),
    "concurrent-* mirroring-concurrent-*": _integer(1, INT32),
    "horizontal-pod-autoscaler-sync-period log-flush-frequency": _lasting(0.001),
    "legacy-service-account-token-clean-up-period": _lasting(0.001),
    "cors-allowed-origins": _each(_cors_origin),
    "strict-transport-security-directives": _each(_hsts_directive),
    "goaway-chance": _number_up_to(0.02),
    "kube-api-content-type": one_of(*CONTENT_TYPES),
    "kubernetes-service-node-port": _integer(0, 65535),
    "leader-elect-resource-lock": one_of("leases"),
    "logging-format": one_of("text", "json"),
    "max-endpoints-per-slice mirroring-max-endpoints-per-subset": _integer(1, 1000),
    "oidc-issuer-url": matching(r"https://[^\s?#@]+", "an https URL with no query"),
    "oidc-signing-algs": _each(
        one_of(*(f"{kind}{bits}" for kind in ("RS", "ES", "PS") for bits in (256, 384, 512)))
    ),
    "runtime-config": _each(_runtime_config),
    "storage-media-type": one_of(
        "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"
    ),
    "terminated-pod-gc-threshold": _integer(-INT32, INT32),
    "tls-curve-preferences": _each(one_of(*TLS_CURVES)),
    "tls-min-version": one_of(*TLS_VERSIONS),
    "watch-cache-sizes": _each(matching(r"[\w.-]+#\d+", "resource#size")),
}


def cipher_faults(ciphers: list[str], min_version: str | None, current: Release) -> Iterator[str]:
    known = current.facts("releases")["cipherSuites"]
    for cipher in ciphers:
        if cipher not in known:
            yield f"{shown(cipher)} is not a cipher suite{suggestion(cipher, known)}"
    required = [f"TLS_ECDHE_{key}_WITH_AES_128_GCM_SHA256" for key in ("RSA", "ECDSA")]
    if ciphers and min_version != "VersionTLS13" and set(required).isdisjoint(ciphers):
        yield f"must include {listed(required)}, which HTTP/2 requires"


def _plugin_faults(flag: str, flags: dict[str, str], current: Release) -> Iterator[str]:
    known = current.facts("releases")["admissionPlugins"]
    for plugin in _items(flags[flag]):
        if plugin not in known:
            yield f"{shown(plugin)} is not an admission plugin of {current}{suggestion(plugin, known)}"
        elif flag.startswith("enable"):
            if plugin in _UNUSABLE_PLUGINS:
                yield f"{plugin} can't be enabled: {_UNUSABLE_PLUGINS[plugin]}"
        elif plugin in _NEEDED_PLUGINS:
            yield f"{plugin} must stay on: {_NEEDED_PLUGINS[plugin]}"
        elif plugin in _items(flags.get("enable-admission-plugins", "")):
            yield f"{plugin} is also in enable-admission-plugins"


def _controller_faults(flag: str, flags: dict[str, str], current: Release) -> Iterator[str]:
    known = current.facts("releases")["controllers"]
    chosen = _items(flags[flag])
    for name in (entry.removeprefix("-") for entry in chosen):
        if name != "*" and name not in known:
            yield f"{shown(name)} is not a controller of {current}{suggestion(name, known)}"
    off = [
        spellings[0]
        for spellings in _NEEDED_CONTROLLERS
        if any(f"-{name}" in chosen for name in spellings) or {"*", *spellings}.isdisjoint(chosen)
    ]
    if off:
        yield f"leaves out {listed(off, 'and')}, which the cluster needs; start with * and keep them on"


def _cipher_flag_faults(flag: str, flags: dict[str, str], current: Release) -> Iterator[str]:
    return cipher_faults(_items(flags[flag]), flags.get("tls-min-version"), current)


def hidden_metrics_faults(version: str, current: Release) -> Iterator[str]:
    if version not in ("", f"1.{current.minor - 1}"):
        yield f'must be "1.{current.minor - 1}", the release before the cluster\'s, not {shown(version)}'


_BY_RELEASE: dict[str, Callable[[str, dict[str, str], Release], Iterator[str]]] = {
    "controllers": _controller_faults,
    "disable-admission-plugins": _plugin_faults,
    "enable-admission-plugins": _plugin_faults,
    "show-hidden-metrics-for-version": lambda flag, flags, current: hidden_metrics_faults(
        flags[flag], current
    ),
    "tls-cipher-suites": _cipher_flag_faults,
}


def value_faults(flag: str, flags: dict[str, str], component: str, current: Release) -> Iterator[str]:
    """Yield each reason why the component would reject this flag's value."""
    if flag in _BY_RELEASE:
        yield from _BY_RELEASE[flag](flag, flags, current)
        return
    by_type = _BY_TYPE.get(current.facts("flags")[component][flag], str)
    read = next((read for patterns, read in _BY_NAME.items() if matches(flag, patterns)), by_type)
    try:
        read(flags[flag])
    except ValueError as error:
        yield str(error)
