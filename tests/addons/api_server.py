"""The real etcd and kube-apiserver on loopback, with no controllers and no nodes."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import urllib3
from cryptography.hazmat.primitives.asymmetric import rsa

from keelson_sandbox import authority
from keelson_sandbox.mirror import kubernetes, releases
from pulumi_keelson.agent.trust import certificates
from pulumi_keelson.protocol import kubeconfig
from tests.render.specs import NAMES

TOKEN = "letmein"
START_SECONDS = 180


@dataclass
class ApiServer:
    url: str
    public_key: str

    @property
    def kubeconfig(self):
        cluster = {"server": self.url, "certificate-authority": str(authority.ca_file())}
        return json.dumps(kubeconfig.document("test", cluster, {"token": TOKEN}))

    def send(self, method, path, body=None):
        with urllib3.PoolManager(ca_certs=authority.ca_file(), retries=False, timeout=30) as pool:
            return pool.request(
                method, self.url + path, json=body, headers={"Authorization": f"Bearer {TOKEN}"}
            )


def _free_ports(count):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def _running(program, flags, log):
    command = [program, *(f"--{name}={value}" for name, value in flags.items())]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def api_server(folder, version="1.34.3"):
    client, peer, port = _free_ports(3)
    store, key = f"http://127.0.0.1:{client}", rsa.generate_private_key(65537, 2048)
    files = {
        "server.pem": authority.issue(["127.0.0.1"]),
        "accounts.key": certificates.key_pem(key),
        "tokens.csv": f"{TOKEN},operator,1,system:masters\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    etcd_flags = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": f"http://127.0.0.1:{peer}",
        "unsafe-no-fsync": "true",
    }
    flags = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": folder / "server.pem",
        "tls-private-key-file": folder / "server.pem",
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "allow-privileged": "true",
        "service-cluster-ip-range": "100.64.0.0/16",
        "service-account-issuer": NAMES.issuer,
        "service-account-key-file": folder / "accounts.key",
        "service-account-signing-key-file": folder / "accounts.key",
    }
    server, log = (
        ApiServer(f"https://127.0.0.1:{port}", certificates.public_pem(key.public_key())),
        folder / "log",
    )
    with (
        _running(releases.folder(releases.ETCD) / "etcd", etcd_flags, folder / "etcd.log"),
        _running(kubernetes.programs(version)["kube-apiserver"], flags, log) as process,
    ):
        deadline = time.monotonic() + START_SECONDS
        while not _is_ready(server):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.3)
        yield server


def _is_ready(server):
    with suppress(urllib3.exceptions.HTTPError):
        return server.send("GET", "/readyz").status == 200
    return False
