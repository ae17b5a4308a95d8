"""Sets up one machine of the plain kubeadm cluster, on that machine, with steps in parallel where it can."""

import json
import os
import shutil
import ssl
import subprocess
import tarfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

FOLDER = Path("/etc/bare-kubeadm")
RESULT = FOLDER / "nodes.json"
BIN, PKI = Path("/usr/local/bin"), Path("/etc/kubernetes/pki")
BUSYBOX = "docker.io/library/busybox:1.37"
DEADLINE_SECONDS = 900


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def start_containerd(job: dict[str, Any]) -> None:
    run("apt-get", "--quiet", "update")
    run("apt-get", "--quiet", "--yes", "install", "--no-install-recommends", *job["packages"])
    Path("/opt/cni").mkdir(exist_ok=True)
    shutil.copytree("/usr/lib/cni", "/opt/cni/bin", copy_function=os.symlink, dirs_exist_ok=True)
    Path("/etc/containerd/config.toml").write_text(job["containerd"])
    run("systemctl", "restart", "containerd")
    run("sysctl", "--write", "net.ipv4.ip_forward=1")
    with ThreadPoolExecutor() as pool:
        list(pool.map(pull, job["images"]))


def pull(image: str) -> None:
    command = ["ctr", "--namespace", "k8s.io", "images", "pull", image]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def install(url: str) -> None:
    target = BIN / url.rpartition("/")[2]
    with urlopen(url, timeout=60) as answer, target.open("wb") as file:
        shutil.copyfileobj(answer, file, 1 << 20)
    target.chmod(0o755)


def install_etcd(url: str) -> None:
    with urlopen(url, timeout=60) as answer, tarfile.open(fileobj=answer, mode="r|gz") as archive:
        for member in archive:
            if member.isfile() and member.name.endswith("/etcd"):
                archive.extract(member.replace(name="etcd"), BIN, filter="data")


def wait_for(url: str, tls: ssl.SSLContext, is_there: Callable[[Any], bool], pause: float) -> Any:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), urlopen(url, context=tls, timeout=10) as answer:
            if is_there(document := json.load(answer)):
                return document
        time.sleep(pause)
    raise TimeoutError(f"waited {DEADLINE_SECONDS} s for {url}")


def join(job: dict[str, Any]) -> None:
    """Join as soon as the token is signed. kubeadm alone would check that only every five seconds."""
    tls = ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    url = f"https://{job['joins']}/api/v1/namespaces/kube-public/configmaps/cluster-info"
    signature = f"jws-kubeconfig-{job['token'].partition('.')[0]}"
    wait_for(url, tls, lambda info: signature in info["data"], 0.5)
    run(BIN / "kubeadm", "join", "--config", FOLDER / "kubeadm.yaml")


def init(job: dict[str, Any]) -> None:
    def all_are_ready(nodes: Any) -> bool:
        conditions = [found for node in nodes["items"] for found in node["status"].get("conditions", [])]
        return bool(sum((c["type"], c["status"]) == ("Ready", "True") for c in conditions) == job["machines"])

    run(BIN / "kubeadm", "init", "--upload-certs", "--config", FOLDER / "kubeadm.yaml")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.load_verify_locations(PKI / "ca.crt")
    tls.load_cert_chain(PKI / "apiserver-kubelet-client.crt", PKI / "apiserver-kubelet-client.key")
    nodes = wait_for("https://127.0.0.1:6443/api/v1/nodes", tls, all_are_ready, 2)
    RESULT.with_suffix(".new").write_text(json.dumps(nodes["items"]))
    RESULT.with_suffix(".new").replace(RESULT)


def main() -> None:
    job = json.loads((FOLDER / "job.json").read_text())
    with ThreadPoolExecutor() as pool:
        work = [pool.submit(start_containerd, job), *(pool.submit(install, url) for url in job["programs"])]
        if job["etcd"]:
            work.append(pool.submit(install_etcd, job["etcd"]))
        for task in work:
            task.result()
    (join if job["joins"] else init)(job)


if __name__ == "__main__":
    main()
