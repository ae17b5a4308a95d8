"""Runs the API server, and on masters the controller manager and scheduler, as kubeadm's static pods."""

import json
import socket
import ssl
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from cryptography import x509

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.keyring import SecretsKey
from ...protocol.machine_files import AUDIT_POLICY, OIDC_AUTHORITY, digest
from .. import kube, services
from ..etcd import etcdctl
from ..machine import Machine
from ..system import BIN, STATE, journal, run, scratch, wait_for, write
from ..trust import certificates, issuing, keys
from . import config_files

MANIFESTS = Path("/etc/kubernetes/manifests")
RENDERED = STATE / "manifests"
RENDERED_FROM = STATE / "kubeadm.yaml"
POD_LOGS = Path("/var/log/pods")
HOSTS_FILE = Path("/etc/hosts")
API_SERVER = "kube-apiserver"
SIGNER_FLAG = "--cluster-signing-cert-file="
SHUTDOWN_SECONDS = 120  # the shutdown delay, then the requests in flight
HEALTH_PORTS = {"kube-controller-manager": 10257, "kube-scheduler": 10259}


def components(machine: Machine) -> list[str]:
    return [API_SERVER, *HEALTH_PORTS] if machine.settings.is_master else [API_SERVER]


def render(machine: Machine) -> None:
    """Have kubeadm write the manifests, unless it has for this config."""
    local = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": machine.identity.address, "bindPort": layout.API_PORT},
        "nodeRegistration": {
            "name": machine.node_name,
            "criSocket": "unix:///run/containerd/containerd.sock",
        },
    }
    config = STATE / "kubeadm-draft.yaml"
    text = yaml.safe_dump_all([local, yaml.safe_load(Path(layout.KUBEADM_CONFIG_FILE).read_text())])
    if RENDERED_FROM.exists() and RENDERED_FROM.read_text() == text:
        return
    RENDERED_FROM.unlink(missing_ok=True)
    write(config, text)
    with scratch(STATE) as folder:
        # It gets an /etc/kubernetes of its own: it refuses a CA with no key, and overwrites manifests.
        apart = (
            "systemd-run",
            "--quiet",
            "--pipe",
            "--collect",
            f"--property=BindPaths={folder}:{MANIFESTS.parent}",
        )
        run(*apart, BIN / "kubeadm", "init", "phase", "control-plane", "all", "--config", config)
        for component in components(machine):
            write(RENDERED / f"{component}.yaml", (folder / MANIFESTS.name / f"{component}.yaml").read_text())
    config.replace(RENDERED_FROM)


def encryption_config(secrets_keys: list[SecretsKey], encrypts: bool) -> dict[str, Any]:
    """Return the config for encrypting Secrets. It reads both forms, so API servers may differ in a roll."""
    secretbox = {"secretbox": {"keys": list(map(asdict, secrets_keys))}}
    providers = [secretbox, {"identity": {}}] if encrypts else [{"identity": {}}, secretbox]
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": providers}],
    }


def place(machine: Machine) -> None:
    """Put the manifests where the kubelet runs them. etcd's names go in the hosts file, to need no DNS."""
    aliases = {
        layout.etcd_host_name(name): etcdctl.member_config(machine, cluster, name)["address"]
        for cluster, names in machine.settings.etcd_remotes.items()
        for name in names
    }
    others = [line for line in HOSTS_FILE.read_text().splitlines() if not line.endswith(layout.DOMAIN)]
    HOSTS_FILE.write_text("\n".join([*others, *(f"{ip} {name}" for name, ip in aliases.items())]) + "\n")
    encryption = encryption_config(keys.secrets_keys(machine), machine.settings.encrypts_secrets)
    write(Path(layout.ENCRYPTION_CONFIG_FILE), json.dumps(encryption))
    if machine.settings.is_master:
        _write_kubeconfigs(machine)
    texts, read_once = {}, _read_once(machine)
    for component in components(machine):
        pod = yaml.safe_load((RENDERED / f"{component}.yaml").read_text())
        if component == API_SERVER:
            pod["spec"]["hostAliases"] = [{"ip": ip, "hostnames": [name]} for name, ip in aliases.items()]
            pod["spec"]["terminationGracePeriodSeconds"] = SHUTDOWN_SECONDS
            variables = [{"name": name, "value": value} for name, value in machine.settings.proxy.items()]
            pod["spec"]["containers"][0] |= {"env": variables} if variables else {}  # for OIDC and webhooks
        config_files.place(machine, component)
        command = pod["spec"]["containers"][0]["command"]
        command[:] = [f"{SIGNER_FLAG}{issuing.SIGNER}" if a.startswith(SIGNER_FLAG) else a for a in command]
        notes = pod["metadata"].setdefault("annotations", {})
        notes[f"{layout.DOMAIN}/files"] = digest(
            [read_once[component], config_files.versions(machine, component)]
        )
        texts[MANIFESTS / f"{component}.yaml"] = yaml.safe_dump(pod)
    # An outdated pod goes first, or its answers would pass for its successor's.
    _stop([file.stem for file, text in texts.items() if file.exists() and file.read_text() != text])
    for file, text in texts.items():
        write(file, text)


def place_if_running(machine: Machine) -> None:
    """Place the manifests before a running kubelet restarts.

    One that has just started takes a pod whose manifest goes for an orphan, and kills it without its grace
    period. A broken kubelet stops nothing, and leaves the pods to its successor.
    """
    if services.is_active("kubelet"):
        with suppress(Failure):
            place(machine)


def _read_once(machine: Machine) -> dict[str, object]:
    """Return what each component reads only when it starts. A change to that must change its pod."""
    authorities, accounts = machine.trust.authorities, machine.trust.service_account_key
    secrets = machine.trust.secrets_key
    encryption = [machine.settings.encrypts_secrets, secrets.used, secrets.new]
    files = [encryption, *map(machine.files.get, (AUDIT_POLICY, OIDC_AUTHORITY))]
    return {
        API_SERVER: [files, authorities.trusted, accounts.to_document()],
        "kube-controller-manager": [authorities.to_document(), accounts.to_document()],
        "kube-scheduler": authorities.trusted,
    }


def check_api_server() -> None:
    kube.Api(kube.LOCAL_URL).get("/readyz")


def wait_until_serving(machine: Machine) -> None:
    for component in components(machine):
        try:
            if component == API_SERVER:
                wait_for(component, check_api_server, 30)
            else:
                wait_for(component, lambda port=HEALTH_PORTS[component]: _connect(port).close(), 30)  # type: ignore[misc]
        except Failure as failure:
            raise Failure("\n".join([str(failure), *_log(component)])) from None


def served_names() -> list[str]:
    """Return the names in the certificate that the API server presents, which lags a renewal by a moment."""
    context = ssl.create_default_context(cafile=kube.AUTHORITY)
    with context.wrap_socket(_connect(layout.API_PORT), server_hostname=layout.API_NAME) as connection:
        return sorted(
            certificates.hosts_of(x509.load_der_x509_certificate(connection.getpeercert(True) or b""))
        )


def stop() -> None:
    """Stop the static pods. The API server first fails /readyz for a while, so that clients move away."""
    for component in HEALTH_PORTS:
        (MANIFESTS / f"{component}.yaml").unlink(missing_ok=True)
    _stop([API_SERVER])


def stop_if_running(machine: Machine) -> None:
    """Move clients away before the API server loses its etcd or its machine. A broken kubelet can't."""
    if machine.settings.runs_api_server and services.is_active("kubelet"):
        with suppress(Failure):
            stop()


def crashing(machine: Machine, times: int, since: float) -> str | None:
    """Return a component whose container has restarted so many times, in a pod made after `since`."""
    for component in components(machine) if machine.settings.runs_api_server else ():
        for folder in POD_LOGS.glob(f"kube-system_{component}-*/{component}"):
            restarts = max((int(log.stem) for log in folder.glob("*.log")), default=0)
            if restarts >= times and folder.parent.stat().st_mtime >= since:
                return component
    return None


def _stop(leaving: list[str]) -> None:
    def closed(port: int) -> None:
        try:
            _connect(port).close()
        except Failure:
            return
        raise Failure("it still listens")

    for component in leaving:
        (MANIFESTS / f"{component}.yaml").unlink(missing_ok=True)
    for component in leaving:
        port = HEALTH_PORTS.get(component, layout.API_PORT)
        wait_for(f"{component} to stop", partial(closed, port), SHUTDOWN_SECONDS + 30)


def _write_kubeconfigs(machine: Machine) -> None:
    for name, profile in (
        ("controller-manager", certificates.CONTROLLER_MANAGER),
        ("scheduler", certificates.SCHEDULER),
    ):
        # The scheduler's pod sees only its own folder, so each gets the CA beside its certificate.
        authority = profile.certificate_file.with_name("ca.crt")
        write(authority, keys.bundle(machine, "kubernetes"))
        config = kube.kubeconfig_text(kube.LOCAL_URL, authority, profile.certificate_file, profile.key_file)
        write(Path(f"/etc/kubernetes/{name}.conf"), config)


def _connect(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port), timeout=3)
    except OSError:
        raise Failure(f"nothing listens on port {port}") from None


def _log(component: str) -> list[str]:
    """Return the last lines of the component's log, or of the kubelet's if the component never ran."""
    return [line[:400] for line in last_lines(component, 8)] or journal("kubelet")


def last_lines(component: str, count: int) -> list[str]:
    logs = POD_LOGS.glob(f"kube-system_{component}-*/{component}/*.log")
    newest = max(logs, key=lambda log: log.stat().st_mtime, default=None)
    return newest.read_text(errors="replace").splitlines()[-count:] if newest else []
