"""Starts the kubelet, and makes sure that its Node is registered."""

from contextlib import suppress
from pathlib import Path

import yaml

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.systemd import command_line
from .. import kube
from ..machine import Machine
from ..services import Service
from ..system import BIN, install_service, run, wait_for, write
from ..trust import keys
from . import ecr, host, kubelet_state

KUBECONFIG = Path("/etc/kubernetes/kubelet.conf")
ONLY_TO_REGISTER = ("--node-labels=", "--register-with-taints=")
REGISTRATION_SECONDS = 15  # a kubelet retries its registration at least every 7 s


def may_set(label: str) -> bool:
    """True if a kubelet may set this label. Most in Kubernetes' own namespaces would make it exit."""
    namespace = "." + label.rpartition("/")[0]
    own = (".kubelet.kubernetes.io", ".node.kubernetes.io")
    return namespace.endswith(own) or not namespace.endswith((".kubernetes.io", ".k8s.io"))


def flags(machine: Machine) -> list[str]:
    identity = machine.identity
    labels = {key: value for key, value in machine.group["labels"].items() if may_set(key)} | {
        "topology.kubernetes.io/region": machine.settings.region,
        "topology.kubernetes.io/zone": identity.zone,
        "node.kubernetes.io/instance-type": identity.machine_type,
    }
    taints = [f"{taint['key']}={taint['value']}:{taint['effect']}" for taint in machine.group["taints"]]
    values = {
        "config": layout.KUBELET_CONFIG_FILE,
        "kubeconfig": str(KUBECONFIG),
        "hostname-override": machine.node_name,
        "node-ip": identity.address,
        "provider-id": identity.provider_id,
        "node-labels": ",".join(f"{key}={value}" for key, value in labels.items()),
        "register-with-taints": ",".join(taints),
    }
    return [f"--{name}={value}" for name, value in values.items() if value]


def start(machine: Machine) -> None:
    pem = kube.KUBELET_CERTIFICATE
    write(KUBECONFIG, kube.kubeconfig_text(kube.PROXY_URL, kube.AUTHORITY, pem, pem))
    Path(layout.KUBELET_CONFIG_FILE).chmod(0o600)
    Path("/etc/kubernetes/manifests").mkdir(exist_ok=True)
    config = yaml.load(Path(layout.KUBELET_CONFIG_FILE).read_text(), yaml.CSafeLoader)
    kubelet_state.clear_outdated(config)
    if config.get("protectKernelDefaults"):
        host.set_kubelets_sysctls()
    for_ecr = ecr.install_provider() if machine.node.pulls_from_ecr else []
    every = [*flags(machine), *for_ecr]
    install_service("kubelet", command_line(BIN / "kubelet", *every))
    lasting = [flag for flag in every if not flag.startswith(ONLY_TO_REGISTER)]
    # It reads its CAs once, and forgets its pods' tokens only when it stops.
    trust = machine.trust
    credentials = [trust.authorities.to_document(), trust.service_account_key.used]
    serving = kube.KUBELET_SERVING_CERTIFICATE
    if serving.exists() and not keys.is_by_signer(machine, serving, "kubernetes"):
        run("systemctl", "stop", "kubelet")
        serving.unlink()  # it asks for another as it starts
    Service("kubelet", [config, lasting, machine.node.kubernetes_version, credentials]).start()


def ensure_registered(machine: Machine) -> None:
    """Wait for the Node. If it is missing, restart the kubelet, which registers only when it starts."""

    is_missing = False

    def registered() -> None:
        nonlocal is_missing
        is_missing = False
        node = kube.as_kubelet().send("GET", f"/api/v1/nodes/{machine.node_name}", tolerate=(404,))
        if node is None:
            is_missing = True
            raise Failure("there is no such Node")
        if node["spec"].get("providerID") != machine.identity.provider_id:
            raise Failure("the Node of an earlier machine still has this name")

    try:
        wait_for(f"the kubelet to register {machine.node_name}", registered, REGISTRATION_SECONDS, "kubelet")
    except Failure:
        if is_missing and not machine.is_leaving:
            with suppress(Exception):  # today's labels and taints, if the bucket answers
                machine.refresh()
            start(machine)
            run("systemctl", "restart", "kubelet")
        raise


def wait_for_serving_certificate(machine: Machine) -> None:
    """Wait until the kubelet has its serving certificate, which `kubectl logs` and `exec` need."""

    def issued() -> None:
        if not kube.KUBELET_SERVING_CERTIFICATE.exists():
            raise Failure("the masters have not granted it")

    wait_for("the kubelet's serving certificate", issued, unit="kubelet")
