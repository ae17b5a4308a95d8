"""Drills: planned changes, each one edit of the config and one `pulumi up`."""

import base64
import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cluster.rehearsal import eventually, replaced
from tests.cluster.watch import PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]

MASTERS = ("master-0", "master-1", "master-2")
THREE_MASTERS = {"masters": {"count": 3}}
REPLACING = THREE_MASTERS | {"updates": {"inPlace": False}}
# Private, because six public machines would be past an account's five Elastic IPs.
PLAIN = THREE_MASTERS | {"network": {"topology": "private"}, "etcd": None}
# The checks accept a lookahead, which Go's regular expressions lack. So only the API server refuses this.
BROKEN = {"kubeApiServer": {"extraArgs": {"cors-allowed-origins": "^(?!test).*$"}}}


def plugins_of(pulumi, named=b""):
    """The ids of the processes that it started, which share its session."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(process.name)) == pulumi.pid and named in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def kill(up):
    up.kill()
    up.wait()
    eventually("the roll to end with Pulumi", lambda: not plugins_of(up, b"pulumi.dynamic"), 15)
    for orphan in plugins_of(up):
        with suppress(ProcessLookupError):
            os.kill(orphan, signal.SIGKILL)


def change_max_pods(cluster, drill, **other_settings):
    """Give the workers a new kubelet setting, and return the groups whose machines were replaced."""
    before = cluster.machines()
    with cluster.foretold({"nodeGroups": {"workers": {"kubelet": {"maxPods": 60}}}} | other_settings):
        preview = cluster.pulumi("preview", "--diff").stdout
        assert re.search(r"maxPods *: 110 => 60", preview), preview
        assert not re.search(r"[A-Za-z0-9+/]{100}|PRIVATE KEY", preview), preview
        with watched(cluster, drill) as result:
            cluster.up()
    result.assert_unharmed(PLANNED_SECONDS)
    after = cluster.machines()
    assert len(after["nodes-workers"]) == 2
    assert {cluster.kubelet_config(worker)["maxPods"] for worker in after["nodes-workers"]} == {60}
    cluster.assert_settled()
    return replaced(before, after)


def test_kubelet_change(running):
    assert change_max_pods(running("ha", **REPLACING), "kubelet change") == {"nodes-workers"}


def test_broken_master(running):
    cluster = running("ha", **REPLACING)
    before, good = cluster.machines(), cluster.settings
    with watched(cluster, "a master boots broken, then revert") as result:
        output = cluster.up_as_foretold(succeeds=False, timeouts={"bootSeconds": 90}, **BROKEN)
        assert "Its failing step: start the control plane" in output
        assert "cors-allowed-origins" in output.partition("Diagnostics:")[2]
        assert "Traceback" not in output
        cluster.settings = good
        cluster.up()
    result.assert_unharmed(PLANNED_SECONDS)
    assert len(replaced(before, cluster.machines())) == 1
    cluster.assert_etcd("main", *MASTERS)
    cluster.assert_settled()


def test_upgrade(running):
    cluster = running("ha", kubernetesVersion="1.33.4", **PLAIN)
    backups = len(cluster.run("keelson", "etcd", "list").stdout.splitlines())
    leader = cluster.etcd_leader()
    with watched(cluster, "1.33 to 1.34") as result:
        output = cluster.up_as_foretold(kubernetesVersion="1.34.3")
    result.assert_unharmed(PLANNED_SECONDS)
    assert {node["status"]["nodeInfo"]["kubeletVersion"][:5] for node in cluster.nodes().values()} == {
        "v1.34"
    }
    assert (
        "v1.34.3"
        in cluster.get("daemonset/kube-proxy", "-n", "kube-system")["spec"]["template"]["spec"]["containers"][
            0
        ]["image"]
    )
    order = [line for line in output.splitlines() if re.search(r"replacing it|workers: \d+ of", line)]
    assert f"{leader} (" in order[2]
    assert all("workers:" in line for line in order[3:])
    assert len(cluster.run("keelson", "etcd", "list").stdout.splitlines()) > backups

    cluster.configure(kubernetesVersion="1.33.4")
    refusal = cluster.pulumi("preview", check=False)
    cluster.configure(kubernetesVersion="1.34.3")
    assert refusal.returncode
    assert "can't go back from 1.34.3 to 1.33.4" in refusal.stdout


def test_failed_upgrade(running):
    cluster = running("ha", kubernetesVersion="1.34.3", **THREE_MASTERS)
    before = cluster.machines()
    with watched(cluster, "an upgrade fails, then revert") as result:
        # The sandbox's download site has no 1.35.
        assert "v1.35.0/bin/linux" in cluster.up_as_foretold(succeeds=False, kubernetesVersion="1.35.0")
        cluster.up(kubernetesVersion="1.34.3")
    result.assert_unharmed(PLANNED_SECONDS)
    assert len(replaced(before, cluster.machines())) == 1
    cluster.assert_etcd("main", *MASTERS)


def test_killed_mid_roll(running):
    cluster = running("ha", **THREE_MASTERS)
    before = cluster.machines()
    change = {"masters": {"generation": cluster.settings["masters"].get("generation", 0) + 1}}
    with cluster.foretold(change), watched(cluster, "`pulumi up` killed mid-roll, then resumed") as result:
        up = cluster.start_up()
        eventually(
            "the second master's turn",
            lambda: cluster.log.read_text().count("stopping its API server") > 1,
            900,
        )
        kill(up)
        midway = cluster.machines()
        (done,) = replaced(before, midway)
        cluster.pulumi("cancel", "--yes")
        cluster.up()
    result.assert_unharmed(PLANNED_SECONDS)
    after = cluster.machines()
    assert replaced(before, after) == set(MASTERS)
    assert after[done] == midway[done]
    cluster.assert_etcd("main", *MASTERS)
    cluster.assert_settled()


def test_new_public_name(running):
    cluster = running("ha", **THREE_MASTERS)
    before, name = cluster.machines(), "new." + cluster.settings["api"]["publicName"]
    token = cluster.kubectl("create", "token", "default", "--duration=1h").stdout.strip()
    with watched(cluster, "new public name", f"https://{name}") as result:
        cluster.up_as_foretold(api={"publicName": name})
    result.assert_unharmed(PLANNED_SECONDS)
    assert not [
        attempt for attempt in result.attempts if "CERTIFICATE_VERIFY_FAILED" in attempt.get("error", "")
    ]
    outputs = cluster.outputs()
    assert f"server: https://{name}\n" in outputs["kubeconfig"]
    assert cluster.fetch_verified(f"https://{name}/readyz", outputs["certificateAuthority"]).stdout == "ok\n"
    assert cluster.status()["inventory"]["records"] == [f"{name} A"]
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}
    verdict = cluster.kubectl("create", "--filename", "-", "--output", "json", stdin=json.dumps(review))
    assert json.loads(verdict.stdout)["status"]["authenticated"]
    assert name not in base64.urlsafe_b64decode(token.split(".")[1] + "==").decode()
    assert cluster.machines() == before


def test_events_on_then_off(running):
    cluster = running("ha", **PLAIN)
    with watched(cluster, "events on, then off") as result:
        cluster.up_as_foretold(etcd={"events": {"enabled": True}})
        cluster.assert_etcd("events", *MASTERS)
        assert cluster.etcd_keys("master-0", "events", "/registry/events/") > 0
        cluster.up_as_foretold(etcd=None)
    result.assert_unharmed(PLANNED_SECONDS)
    assert "etcd-servers-overrides" not in cluster.api_server_flags("master-0")
    assert cluster.etcd_states("events") == {}
    cluster.assert_etcd("main", *MASTERS)
