"""Checks extraArgs: the component must have each flag, Keelson must not set it, and its value must work."""

from ..findings import Report, join, listed, suggestion
from ..flag_values import FALSE, matches, value_faults
from ..gates import Gates, control_plane_gates
from ..models.cluster import ClusterSpec
from ..removed_flags import REMOVED_FLAGS
from ..versions import Release, releases, why_missing
from .flag_relations import check_node_ports, check_relations

AUDIT_WEBHOOK = "audit-webhook-config-file"
_HOST_TRUST_STORE = "/etc/ssl/certs/ca-certificates.crt"

# Patterns of flags, with what to do instead. The first that matches counts.
_OWNED = {
    "feature-gates": "set featureGates, for the cluster or for this component",
    "etcd-servers* etcd-*file etcd-prefix storage-backend": "it follows from the etcd settings",
    "service-cluster-ip-range": "set network.serviceCidr",
    "cluster-cidr": "set network.podCidr",
    "allocate-node-cidrs cidr-allocator-type configure-cloud-routes": "set network.plugin",
    "node-cidr-mask-size*": "set network.nodeCidrMaskSize",
    "cluster-name": "set clusterName",
    "tls-sni-cert-key": "set api.certificate",
    "audit-policy-file audit-log-path": "set security.auditLog.enabled, and its rules",
    "audit-log-maxage": "set security.auditLog.maxAgeDays",
    "audit-log-maxbackup": "set security.auditLog.maxFiles",
    "audit-log-maxsize": "set security.auditLog.maxSizeMb",
    "encryption-provider-config*": "set security.encryptSecrets",
    "advertise-address bind-address secure-port master peer-advertise-*": "nodes and probes rely on it",
    "apiserver-count endpoint-reconciler-type": "API servers find each other by leases",
    "cloud-provider cloud-config external-cloud-volume-plugin": "these components no longer talk to a cloud",
    "shutdown-delay-duration": "it gives the load balancer time to drop an API server that is stopping",
    "anonymous-auth": "the load balancer's health check needs it",
    "enable-bootstrap-token-auth": "nodes join with such tokens",
    "kubelet-preferred-address-types": "the API server reaches kubelets by their addresses",
    "service-account-issuer service-account-signing-* service-account-*key-file": "issued tokens rely on it",
    "*kubeconfig cert-dir tls-*-file client-ca-file root-ca-file peer-ca-file cluster-signing-*-file "
    "kubelet-certificate-authority kubelet-client-* proxy-client-* requestheader-client-ca-file "
    "requestheader-allowed-names": "it makes and places the cluster's certificates and keys",
    "admission-control": "use enable-admission-plugins",
    "emulated-version min-compatibility-version *emulation-forward-compatible": "set kubernetesVersion",
}
_OIDC_SETTINGS = {
    "oidc-issuer-url": "issuerUrl",
    "oidc-client-id": "clientId",
    "oidc-username-claim": "usernameClaim",
    "oidc-username-prefix": "usernamePrefix",
    "oidc-groups-claim": "groupsClaim",
    "oidc-groups-prefix": "groupsPrefix",
    "oidc-required-claim": "requiredClaims",
    "oidc-ca-file": "certificateAuthority",
}
_NAMES_A_FILE = "*-file *-config *-manifest *-filepath-* config"
_AS_A_FILE = "give its content in configFiles, under the flag's name"
_EXITS = ("help", "version", "write-config-to")
_MUST_STAY_ON = {
    "allow-privileged": "kube-proxy is privileged",
    "leader-elect": "two copies run during a roll, and on every cluster with several masters",
    "use-service-account-credentials": "the controllers have no rights of their own without it",
}
_GATED = {
    "log-*-info-buffer-size log-*-split-stream": "LoggingAlphaOptions",
    "requestheader-uid-headers": "RemoteRequestHeaderUID",
}


def _unknown(flag: str, component: str, current: Release) -> str:
    """Return the message for a flag that this component doesn't have in this release."""
    known = current.facts("flags")
    if having := [other for other in releases() if flag in other.facts("flags")[component]]:
        return f"the flag {why_missing(having, current)}"
    if others := [other for other in known if flag in known[other]]:
        return f"is a flag of {listed(others, 'and')}, not of {component}"
    if gone := REMOVED_FLAGS.get(flag):
        return f"was removed in Kubernetes 1.{gone[0]}; {gone[1]}"
    return f"{component} has no flag --{flag} in {current}{suggestion(flag, known[component])}"


def names_a_file(flag: str) -> bool:
    return flag != "runtime-config" and matches(flag, _NAMES_A_FILE)


def unavailable(flag: str, component: str, current: Release) -> str | None:
    """Return why the stack may not set this flag to any value, or None if it may."""
    if owned := next((why for patterns, why in _OWNED.items() if matches(flag, patterns)), None):
        return f"is set by Keelson: {owned}"
    return None if flag in current.facts("flags")[component] else _unknown(flag, component, current)


def _refusal(flag: str, value: str, component: str, gates: Gates) -> str | None:
    """Return why the stack may not set this flag, or None if it may."""
    if flag == "bind-address" and component != "kube-apiserver":
        is_reachable = value in ("0.0.0.0", "127.0.0.1")
        return None if is_reachable else "must be 127.0.0.1 or 0.0.0.0: no other address is on every master"
    if reason := unavailable(flag, component, gates.release):
        return reason
    if flag in _EXITS:
        return f"would make {component} exit at once"
    if names_a_file(flag):
        if (flag, value) == ("oidc-ca-file", _HOST_TRUST_STORE):
            return None
        fix = "use access.oidc and its certificateAuthority" if flag == "oidc-ca-file" else _AS_A_FILE
        return f"needs a file that no machine will have, so {component} would not start; {fix}"
    if flag in _MUST_STAY_ON and value in FALSE:
        return f"must stay on: {_MUST_STAY_ON[flag]}"
    for patterns, gate in _GATED.items():
        if matches(flag, patterns) and value not in FALSE and not gates.enabled(gate):
            return f"needs the feature gate {gate}"
    return None


def _check_oidc_flags(spec: ClusterSpec, path: str, flags: dict[str, str], report: Report) -> None:
    oidc = [flag for flag in flags if flag.startswith("oidc-")]
    if spec.access.oidc.issuer_url:
        for flag in filter(_OIDC_SETTINGS.get, oidc):
            report.error(join(path, flag), f"is set by Keelson: set access.oidc.{_OIDC_SETTINGS[flag]}")
    elif oidc:
        for needed in ("oidc-issuer-url", "oidc-client-id"):
            if not flags.get(needed):
                using = [join(path, needed), "access.oidc.issuerUrl"]
                report.error(join(path, oidc[0]), f"needs {needed} as well", using)


def _check_audit_flags(spec: ClusterSpec, path: str, flags: dict[str, str], report: Report) -> None:
    for flag in flags:
        if flag.startswith("audit-webhook-") and AUDIT_WEBHOOK not in spec.kube_api_server.config_files:
            message = f"has no effect without {AUDIT_WEBHOOK} in configFiles"
            report.warn(join(path, flag), message, ["kubeApiServer.configFiles"])
        elif flag.startswith("audit-") and not spec.security.audit_log.enabled:
            switch = "security.auditLog.enabled"
            report.warn(join(path, flag), f"has no effect while {switch} is false", [switch])


def _idle_prefixes(spec: ClusterSpec) -> tuple[str, ...]:
    """Return how the flags of features that are off begin. The program doesn't relate their values."""
    features = {
        "audit-log-": spec.security.audit_log.enabled,
        "audit-webhook-": AUDIT_WEBHOOK in spec.kube_api_server.config_files,
    }
    return tuple(prefix for prefix, is_on in features.items() if not is_on)


def check_flags(spec: ClusterSpec, report: Report) -> None:
    all_gates = control_plane_gates(spec)
    for component, path, flags in (
        ("kube-apiserver", "kubeApiServer.extraArgs", spec.kube_api_server.extra_args),
        (
            "kube-controller-manager",
            "kubeControllerManager.extraArgs",
            spec.kube_controller_manager.extra_args,
        ),
        ("kube-scheduler", "kubeScheduler.extraArgs", spec.kube_scheduler.extra_args),
    ):
        gates = all_gates[component]
        valid = {}
        for flag, value in flags.items():
            refusal = _refusal(flag, value, component, gates)
            faults = [refusal] if refusal else list(value_faults(flag, flags, component, gates.release))
            for fault in faults:
                report.error(join(path, flag), fault)
            if faults:
                report.mark_unread(join(path, flag))
            else:
                valid[flag] = value
        in_use = {flag: value for flag, value in valid.items() if not flag.startswith(_idle_prefixes(spec))}
        check_relations(component, path, in_use, gates, report)
        check_node_ports(spec, valid, report)
        _check_oidc_flags(spec, path, valid, report)
        _check_audit_flags(spec, path, valid, report)
    only_tls_13 = spec.kube_api_server.extra_args.get("tls-min-version") == "VersionTLS13"
    if only_tls_13 and spec.api.load_balancer != "none":
        report.error(
            "kubeApiServer.extraArgs.tls-min-version",
            "the load balancer's health check can't speak TLS 1.3; use VersionTLS12",
            ["api.loadBalancer"],
        )
