"""Checks configFiles: that each flag may name a file, what the file holds, and what it needs beside it."""

import re
from typing import Any

import yaml

from ...protocol import layout
from ..findings import Report, join, listed
from ..flag_values import PLUGINS_WITH_A_FILE
from ..models.cluster import ClusterSpec
from ..readers.secrets import is_reference
from ..secrets import control_plane_sections
from ..versions import release
from .flags import AUDIT_WEBHOOK, names_a_file, unavailable

FILES, FLAGS = "kubeApiServer.configFiles", "kubeApiServer.extraArgs"
_ADMISSION = "admission-control-config-file"
_KUBECONFIG = "Config"
_KINDS = {
    _ADMISSION: "AdmissionConfiguration",
    AUDIT_WEBHOOK: _KUBECONFIG,
    "authentication-config": "AuthenticationConfiguration",
    "authentication-token-webhook-config-file": _KUBECONFIG,
    "authorization-config": "AuthorizationConfiguration",
    "authorization-webhook-config-file": _KUBECONFIG,
    "config": "KubeSchedulerConfiguration",
    "egress-selector-config-file": "EgressSelectorConfiguration",
    "leader-migration-config": "LeaderMigrationConfiguration",
    "tracing-config-file": "TracingConfiguration",
}
_FILE_OF_MODE = {"Webhook": "authorization-webhook-config-file", "ABAC": "authorization-policy-file"}
_PATH_KEYS = "path|kubeConfigFile|certificate-authority|client-certificate|client-key|tokenFile"
_NAMES_A_PATH = rf"""\b(?:{_PATH_KEYS})["']?: *["']?(/[^\s"',}}]+)"""


def document_of(file: Any) -> dict[str, Any] | None:
    """Return the document in a file that is no secret, or None if it holds no single map."""
    try:
        found = yaml.load(file, yaml.CSafeLoader) if isinstance(file, str) else file
    except yaml.YAMLError:
        return None
    return found if isinstance(found, dict) else None


def _content_fault(flag: str, file: Any) -> str | None:
    if is_reference(file):
        return (
            "can't be a secret, since Keelson adds the scheduler's login to it" if flag == "config" else None
        )
    if flag == "token-auth-file":
        return "holds tokens, so it must be {secret: NAME}"
    if not (kind := _KINDS.get(flag)):
        return None
    if (document := document_of(file)) is None:
        return f"must be one YAML document, of the kind {kind}"
    if kind == _KUBECONFIG:
        return None if document.get("clusters") else "must be a kubeconfig, with the webhook under clusters"
    if document.get("kind") != kind or not document.get("apiVersion"):
        return f"must have an apiVersion, and the kind {kind}"
    return _breakage(flag, document)


def _breakage(flag: str, document: dict[str, Any]) -> str | None:
    """Return how a well-formed file would break the cluster, if it would."""
    if flag == "authentication-config" and "anonymous" in document:
        return (
            "can't have `anonymous`: the load balancer's health check and joining nodes rely on the default"
        )
    if flag == "authorization-config":
        kinds = {one.get("type") for one in document.get("authorizers") or [] if isinstance(one, dict)}
        return (
            None if {"Node", "RBAC"} <= kinds else "must have the authorizers Node and RBAC, which nodes need"
        )
    if flag == "config":
        if document["apiVersion"] != "kubescheduler.config.k8s.io/v1":
            return "must have the apiVersion kubescheduler.config.k8s.io/v1; the earlier ones were removed"
        election, connection = document.get("leaderElection") or {}, document.get("clientConnection") or {}
        if not (isinstance(election, dict) and isinstance(connection, dict)):
            return "must have maps under leaderElection and clientConnection"
        if election.get("leaderElect") is False:
            return "must keep leaderElect on: two schedulers run during a roll"
    return None


def _check_file(spec: ClusterSpec, component: str, path: str, files: dict[str, Any], name: str) -> str | None:
    file = files[name]
    if "." not in name:  # else it is a file that another one names
        if reason := unavailable(name, component, release(spec.kubernetes_version)):
            return reason
        if name == "oidc-ca-file":
            return "is set by Keelson: set access.oidc.certificateAuthority"
        if not names_a_file(name):
            return "is a flag that names no file; set it in extraArgs"
    folder = f"{layout.CONFIG_FILES}/{component}/"
    present = {folder + other for other in files}
    names_others = name == _ADMISSION or _KINDS.get(name) == _KUBECONFIG
    for named in re.findall(_NAMES_A_PATH, str(file)) if names_others else []:
        if named not in present and not named.startswith((f"{layout.PKI}/", "/etc/ssl/certs/")):
            fix = f"add it to {path} as NAME.yaml, and name {folder}NAME.yaml"
            return f"names {named}, which {component} won't see; {fix}"
    return _content_fault(name, file)


def _check_needs(spec: ClusterSpec, report: Report) -> None:
    """Check what the API server's files need of its other settings, and those of its files."""
    files, flags, using = spec.kube_api_server.config_files, spec.kube_api_server.extra_args, [FILES, FLAGS]
    if AUDIT_WEBHOOK in files and not spec.security.audit_log.enabled:
        report.error(
            join(FILES, AUDIT_WEBHOOK), "gets no event without a policy; set security.auditLog.enabled"
        )
    has_oidc = spec.access.oidc.issuer_url or any(flag.startswith("oidc-") for flag in flags)
    if "authentication-config" in files and has_oidc:
        report.error(
            join(FILES, "authentication-config"), "excludes access.oidc; list that issuer in the file"
        )
    older = [
        key for key in (*flags, *files) if key.startswith("authorization-") and key != "authorization-config"
    ]
    if "authorization-config" in files and older:
        report.error(
            join(FILES, "authorization-config"), f"excludes {listed(older, 'and')}; remove one", using
        )
        return
    modes = flags.get("authorization-mode", "").split(",")
    for mode, file in _FILE_OF_MODE.items():
        if mode in modes and file not in files:
            report.error(join(FLAGS, "authorization-mode"), f"{mode} needs {file} in configFiles", using)
        elif file in files and mode not in modes:
            report.error(join(FILES, file), f"needs authorization-mode: Node,RBAC,{mode} in extraArgs", using)
    admission = files.get(_ADMISSION, "")
    for plugin in set(flags.get("enable-admission-plugins", "").split(",")) & set(PLUGINS_WITH_A_FILE):
        if not is_reference(admission) and plugin not in str(admission):
            message = (
                f"{plugin} can't be enabled without its configuration; add it to {join(FILES, _ADMISSION)}"
            )
            report.error(join(FLAGS, "enable-admission-plugins"), message, using)


def check_config_files(spec: ClusterSpec, report: Report) -> None:
    for component, (section, settings) in control_plane_sections(spec).items():
        path, files = f"{section}.configFiles", settings.config_files
        for name in files:
            if fault := _check_file(spec, component, path, files, name):
                report.error(join(path, name), fault)
    _check_needs(spec, report)
    for flag in (
        "kube-api-qps",
        "kube-api-burst",
        "kube-api-content-type",
        "profiling",
        "contention-profiling",
    ):
        if flag in spec.kube_scheduler.extra_args and "config" in spec.kube_scheduler.config_files:
            report.warn(
                join("kubeScheduler.extraArgs", flag), "has no effect beside a config file; set it there"
            )
