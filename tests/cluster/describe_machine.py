"""Runs on a sandbox machine. Prints as JSON the files and units that Keelson has a hand in.

What is each machine's own, such as its address and its certificates, is left out or made alike.
"""

import hashlib
import json
import re
import subprocess
from pathlib import Path

FOLDERS = (
    *("/etc/keelson", "/etc/kubernetes", "/etc/containerd", "/etc/cni/net.d", "/etc/haproxy"),
    *("/etc/systemd/system", "/etc/systemd/logind.conf.d", "/etc/apt/apt.conf.d"),
    *("/usr/local/bin", "/usr/local/lib/keelson", "/var/lib/keelson/manifests"),
)
OWN = re.compile(r"10\.0\.\d+\.\d+|i-[0-9a-f]{17}|eu-west-1[a-c]|(?m:^initial-cluster.*)")
UNITS = ("keelson-agent", "keelson-watchdog", "containerd", "kubelet", "haproxy", "etcd-main")


def described(path):
    if path.is_symlink():
        return f"a link to {path.readlink()}"
    content = b"" if "/pki/" in str(path) else path.read_bytes()
    is_program = content.startswith((b"\x7fELF", b"PK"))
    text = hashlib.sha256(content).hexdigest() if is_program else OWN.sub("own", content.decode())
    return f"{path.stat().st_mode:o} {text}"


def main():
    paths = [path for folder in FOLDERS for path in Path(folder).rglob("*") if not path.is_dir()]
    found = {str(path): described(path) for path in [*paths, Path("/opt/keelson-agent.pyz")]}
    for unit in UNITS:
        found[unit] = subprocess.run(["systemctl", "is-active", unit], capture_output=True, text=True).stdout
    state = json.loads(Path("/var/lib/kubelet/cpu_manager_state").read_text())
    print(json.dumps(found | {"CPU manager": state["policyName"]}))


if __name__ == "__main__":
    main()
