"""Holds `check`'s verdicts on generated flags against whether the real programs start with them."""

import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from keelson_sandbox import toolchain
from keelson_sandbox.mirror import kubernetes, releases
from pulumi_keelson.protocol import kubeconfig
from pulumi_keelson.spec.checks.flags import names_a_file, unavailable
from pulumi_keelson.spec.versions import release
from tests.spec.support import findings, load

pytestmark = [pytest.mark.machines, pytest.mark.long]

VERSION = max(toolchain.KUBERNETES_VERSIONS)
SEED = int(os.environ.get("KEELSON_TEST_SEED", "1"))
SECTIONS = {
    "kube-apiserver": ("kubeApiServer", 90),
    "kube-controller-manager": ("kubeControllerManager", 80),
    "kube-scheduler": ("kubeScheduler", 30),
}
BY_TYPE = {
    "bool": ["true", "false", "yes"],
    "duration": ["0s", "1ms", "30s", "10m", "100h", "30"],
    **dict.fromkeys(("int", "int32", "Level"), ("0", "1", "50", "100000", "1.5")),
    **dict.fromkeys(("float", "float32"), ("0", "0.01", "0.6", "50", "half")),
}
BY_NAME = {
    "audit-log-format": ["json", "legacy", "xml"],
    "audit-log-mode": ["batch", "blocking", "async"],
    "cors-allowed-origins": ["^https://a\\.example\\.com$", "//b(:|$)", ".*", "^(", "example.com"],
    "disable-admission-plugins": ["LimitRanger", "PodSecurityPolicy"],
    "enable-admission-plugins": ["AlwaysPullImages", "EventRateLimit", "PodPreset"],
    "leader-elect-resource-lock": ["leases", "endpoints"],
    "logging-format": ["json", "text", "logfmt"],
    "runtime-config": ["api/all=true", "batch/v1=false", "nonsense"],
    "service-node-port-range": ["20000-40000", "40000-20000", "30000"],
    "strict-transport-security-directives": ["max-age=60,preload", "forever"],
    "tls-min-version": ["VersionTLS12", "TLS12"],
    "watch-cache-sizes": ["secrets#0", "secrets"],
    "controllers": ["*,-ttl", "*,-nonsense"],
}
# The programs start with these, and the cluster then fails.
HARMFUL = re.compile("must stay on|nodes report every|must be at least 1, not 0|a range of ports")


def refusals(program, flags):
    settings = {SECTIONS[program][0]: {"extraArgs": flags}, "security": {"auditLog": {"enabled": True}}}
    return [error.message for error in findings(load, settings | {"kubernetesVersion": VERSION})[0]]


def choices(program):
    current = release(VERSION)
    return {
        flag: values
        for flag, kind in current.facts("flags")[program].items()
        if (values := BY_NAME.get(flag) or BY_TYPE.get(kind))
        and not (unavailable(flag, program, current) or names_a_file(flag) or flag in ("help", "v"))
    }


def generated():
    """Yield sets of up to eight flags that pass, in every third of which one more flag is refused."""
    chance = random.Random(SEED)
    for program, (_, count) in SECTIONS.items():
        offered = [(flag, value) for flag, values in choices(program).items() for value in values]
        queue = []
        for number in range(count):
            flags = {}
            while len(flags) < 8:
                queue = queue or chance.sample(offered, len(offered))
                more = flags | dict([queue.pop()])
                flags = flags if refusals(program, more) else more
            while number % 3 == 2 and not refusals(program, flags):
                more = flags | dict([chance.choice(offered)])
                flags = more if refusals(program, more) else flags
            yield program, flags


def tried(folder, sets):
    """Return, for each set, None if the program started, or else what it said."""
    (folder / "bin").mkdir()
    programs = kubernetes.programs(VERSION) | {"etcd": releases.folder(releases.ETCD) / "etcd"}
    for name, path in programs.items():
        (folder / "bin" / name).symlink_to(path)
    certificate, key = folder / "tls.crt", folder / "tls.key"
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    naming = ["-subj", "/O=system:masters/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*making, *naming, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": str(certificate)}
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}
    files = {"kubeconfig": kubeconfig.document("here", server, user), "audit.json": policy, "sets.json": sets}
    for name, document in files.items():
        (folder / name).write_text(json.dumps(document))
    apart = ["unshare", "--net", "--pid", "--fork", "--kill-child"]
    command = [*apart, sys.executable, Path(__file__).with_name("real_programs.py"), folder]
    said = dict(
        map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines())
    )
    return [said[number] for number in range(len(sets))]


def test_check_agrees_with_the_real_programs(tmp_path):
    sets, counts, wrong = list(generated()), Counter(), []
    for (program, flags), failure in zip(sets, tried(tmp_path, sets), strict=True):
        refused = refusals(program, flags)
        counts["refused" if refused else "passed", "exits" if failure else "starts"] += 1
        if bool(refused) != bool(failure) and not (refused and all(map(HARMFUL.search, refused))):
            wrong.append(f"{program}: {failure or refused}\n    {flags}")
    print(dict(counts))
    assert not wrong, "\n".join(wrong)
    assert len(sets) == 200
