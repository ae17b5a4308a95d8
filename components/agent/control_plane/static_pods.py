"""Runs the API server, and on masters the controller manager and scheduler, as kubeadm's static pods."""

import json
import socket
import ssl
from pathlib import Path
from typing import Any

import yaml
from cryptography import x509

from ...protocol import layout
from ...protocol.errors import Failure
from .. import kube
from ..etcd import etcdctl
from ..machine import Machine
from ..system import BIN, STATE, journal, run, wait_for, write
from ..trust import certificates

MANIFESTS = Path("/etc/kubernetes/manifests")
RENDERED = STATE / "manifests"
HOSTS_FILE = Path("/etc/hosts")
API_SERVER = "kube-apiserver"
SHUTDOWN_SECONDS = 120  # the shutdown delay, then the requests in flight
HEALTH_PORTS = {"kube-controller-manager": 10257, "kube-scheduler": 10259}


def components(machine: Machine) -> list[str]:
    return [API_SERVER, *HEALTH_PORTS] if machine.settings.is_master else [API_SERVER]


def render(machine: Machine) -> None:
    """Have kubeadm write the manifests, before the CA's certificate is there: it refuses one with no key."""
    if all((RENDERED / f"{component}.yaml").exists() for component in components(machine)):
        return
    local = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": machine.identity.address, "bindPort": layout.API_PORT},
        "nodeRegistration": {
            "name": machine.node_name,
            "criSocket": "unix:///run/containerd/containerd.sock",
        },
    }
    config = STATE / "kubeadm.yaml"
    write(config, yaml.safe_dump_all([local, yaml.safe_load(Path(layout.KUBEADM_CONFIG_FILE).read_text())]))
    run(BIN / "kubeadm", "init", "phase", "control-plane", "all", "--config", config)
    for manifest in MANIFESTS.glob("kube-*.yaml"):
        if manifest.stem in components(machine):
            write(RENDERED / manifest.name, manifest.read_text())
        manifest.unlink()


def encryption_config(key: str, encrypts: bool) -> dict[str, Any]:
    """Return the config for encrypting Secrets. It reads both forms, so API servers may differ in a roll."""
    secretbox = {"secretbox": {"keys": [{"name": "keelson", "secret": key.strip()}]}}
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
    encryption = encryption_config(machine.secret(layout.SECRETS_KEY), machine.settings.encrypts_secrets)
    write(Path(layout.ENCRYPTION_CONFIG_FILE), json.dumps(encryption))
    if machine.settings.is_master:
        _write_kubeconfigs(machine)
    for component in components(machine):
        pod = yaml.safe_load((RENDERED / f"{component}.yaml").read_text())
        if component == API_SERVER:
            pod["spec"]["hostAliases"] = [{"ip": ip, "hostnames": [name]} for name, ip in aliases.items()]
            pod["spec"]["terminationGracePeriodSeconds"] = SHUTDOWN_SECONDS
        write(MANIFESTS / f"{component}.yaml", yaml.safe_dump(pod))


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

    def closed() -> None:
        try:
            _connect(layout.API_PORT).close()
        except Failure:
            return
        raise Failure("it still listens")

    for manifest in MANIFESTS.glob("kube-*.yaml"):
        manifest.unlink()
    wait_for("the API server to stop", closed, SHUTDOWN_SECONDS + 30)


def _write_kubeconfigs(machine: Machine) -> None:
    for name, profile in (
        ("controller-manager", certificates.CONTROLLER_MANAGER),
        ("scheduler", certificates.SCHEDULER),
    ):
        # The scheduler's pod sees only its own folder, so each gets the CA beside its certificate.
        authority = profile.certificate_file.with_name("ca.crt")
        write(authority, machine.cluster["authorities"]["kubernetes"])
        config = kube.kubeconfig_text(kube.LOCAL_URL, authority, profile.certificate_file, profile.key_file)
        write(Path(f"/etc/kubernetes/{name}.conf"), config)


def _connect(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port), timeout=3)
    except OSError:
        raise Failure(f"nothing listens on port {port}") from None


def _log(component: str) -> list[str]:
    """Return the last lines of the component's log, or of the kubelet's if the component never ran."""
    logs = Path("/var/log/pods").glob(f"kube-system_{component}-*/{component}/*.log")
    newest = max(logs, key=lambda log: log.stat().st_mtime, default=None)
    if newest is None:
        return journal("kubelet")
    return [line[:400] for line in newest.read_text(errors="replace").splitlines()[-8:]]
