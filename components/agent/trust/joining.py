"""What a node needs before its kubelet starts: API servers that are new enough, and an identity."""

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.kube_api import ApiFailure
from .. import kube
from ..machine import Machine
from ..system import wait_for, write
from . import certificates, issuing, keys


def wait_for_api_servers(machine: Machine) -> None:
    """Wait until an API server answers and, on a worker, until none is older than the kubelet."""

    def none_is_older() -> None:
        wanted = int(machine.node.kubernetes_version.split(".")[1])
        silent = []
        for name, server in machine.cluster["apiServers"].items():
            try:
                version = kube.Api(f"https://{server['address']}:{layout.API_PORT}").get("/version")
            except ApiFailure:
                silent.append(f"{server['address']}:{layout.API_PORT}")
                continue
            if machine.settings.role == "worker" and int(version["gitVersion"].split(".")[1]) < wanted:
                raise Failure(f"{name} still runs {version['gitVersion']}")
        if len(silent) == len(machine.cluster["apiServers"]):
            raise Failure(f"none answers at {', '.join(silent)}")

    issuing.install_authority(machine, "kubernetes")
    wait_for("the API servers", none_is_older)


def obtain_certificate(machine: Machine) -> None:
    """Get the kubelet's first client certificate from each CA. The kubelet then renews it.

    The kubelet's own bootstrap would pick a key whose fingerprint can't be put in the bucket beforehand.
    """
    issuing.install_authority(machine, "kubernetes")
    if keys.is_by_signer(machine, kube.KUBELET_CERTIFICATE, "kubernetes"):
        return
    key, profile = certificates.new_key(), certificates.kubelet_client(machine.node_name)
    if machine.settings.is_master:
        certificate = issuing.sign_here(machine, profile, key.public_key())
    else:
        token = wait_for("a join token", lambda: machine.require(layout.JOIN_TOKEN))["token"]
        certificate = issuing.ask_masters(
            machine, kube.Api(kube.PROXY_URL, token=token), issuing.CLIENT_SIGNER, profile, key
        )
    # The kubelet's rotation wants the current certificate to be a link.
    first, link = kube.KUBELET_PKI / "kubelet-client-first.pem", kube.KUBELET_PKI / ".link"
    write(first, certificate + certificates.key_pem(key))
    link.unlink(missing_ok=True)
    link.symlink_to(first)
    link.replace(kube.KUBELET_CERTIFICATE)
