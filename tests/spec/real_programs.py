"""Starts the real control plane with sets of flags, and prints whether each program came up.

Run it in a network namespace of its own, on a folder with bin/, the keys and sets.json.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import requests

FOLDER = Path(sys.argv[1])
CERTIFICATE, KEY = FOLDER / "tls.crt", FOLDER / "tls.key"
START_SECONDS = 40
SETTLE_SECONDS = {"kube-apiserver": 0, "kube-controller-manager": 1.5, "kube-scheduler": 0.3}
SERVING = {"bind-address": "127.0.0.1", "tls-cert-file": CERTIFICATE, "tls-private-key-file": KEY}
API_SERVER = {
    "advertise-address": "192.0.2.1",
    "authorization-mode": "Node,RBAC",
    "client-ca-file": CERTIFICATE,
    "etcd-servers": "http://127.0.0.1:2379",
    "service-account-issuer": "https://issuer.example.com",
    "service-account-key-file": KEY,
    "service-account-signing-key-file": KEY,
    "service-cluster-ip-range": "100.64.0.0/16",
    "audit-policy-file": FOLDER / "audit.json",
    "audit-log-path": FOLDER / "audit.log",
}
CLIENT = {"kubeconfig": FOLDER / "kubeconfig"}
OWN = {
    "kube-apiserver": API_SERVER,
    "kube-controller-manager": CLIENT
    | {"service-account-private-key-file": KEY, "root-ca-file": CERTIFICATE},
    "kube-scheduler": CLIENT,
}


@contextmanager
def running(program, flags):
    with (FOLDER / f"{program}.log").open("w") as log:
        command = [FOLDER / "bin" / program, *(f"--{flag}={value}" for flag, value in flags.items())]
        process = subprocess.Popen(command, stdout=log, stderr=log, env={})
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def comes_up(process, port, path, seconds=START_SECONDS):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        try:
            session = requests.Session()
            session.trust_env = False
            if session.get(f"https://127.0.0.1:{port}/{path}", verify=str(CERTIFICATE), timeout=2).ok:
                return True
        except requests.RequestException:
            pass
        time.sleep(0.1)
    return False


def verdict(number, program, flags):
    """Return None if the program starts, or else the end of its log."""
    own = OWN[program] | SERVING | {"secure-port": 7000}
    if program != "kube-apiserver":  # or it would wait for the lease of the one before
        own["leader-elect-resource-name"] = f"set-{number}"
    with running(program, own | flags) as process:
        if comes_up(process, 7000, "readyz" if program == "kube-apiserver" else "healthz"):
            time.sleep(SETTLE_SECONDS[program])
            if process.poll() is None:
                return None
    lines = (FOLDER / f"{program}.log").read_text(errors="replace").strip().splitlines()
    return next((line for line in lines if line.startswith("panic")), "".join(lines[-1:]))[:400] or "no log"


def main():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    sets = list(enumerate(json.loads((FOLDER / "sets.json").read_text())))
    with running("etcd", {"data-dir": FOLDER / "etcd", "unsafe-no-fsync": "true"}):
        for number, (program, flags) in sets:
            if program == "kube-apiserver":
                print(json.dumps([number, verdict(number, program, flags)]), flush=True)
        (FOLDER / "bin/base").symlink_to("kube-apiserver")
        with running("base", API_SERVER | SERVING) as base:
            assert comes_up(base, 6443, "readyz")
            for number, (program, flags) in sets:
                if program != "kube-apiserver":
                    print(json.dumps([number, verdict(number, program, flags)]), flush=True)


main()
