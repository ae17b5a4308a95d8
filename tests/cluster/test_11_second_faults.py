"""Drills: a second thing goes wrong during a failure or an operation."""

import os
import signal
import subprocess
import time

import pytest

from pulumi_keelson.operations import records
from pulumi_keelson.protocol import layout
from tests.cluster.rehearsal import eventually, replaced
from tests.cluster.test_3_changes import MASTERS, THREE_MASTERS, kill
from tests.cluster.test_4_failures import wait_for_members, wait_until_healed, wipe
from tests.cluster.watch import DEATH_SECONDS, PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]

SMALL_QUOTA = 96 << 20


def delete_record(cluster, key):
    cluster.aws("s3").delete_object(Bucket=cluster.outputs()["bucket"], Key=key)


def kill_restore(cluster, *arguments, after):
    """Start a restore, and kill it as soon as it has said this."""
    command = ("keelson", "etcd", "restore", "--yes", *arguments)
    with cluster.spawn(*command, stderr=subprocess.PIPE, text=True, start_new_session=True) as restore:
        assert any(after in line for line in restore.stderr)
        os.killpg(restore.pid, signal.SIGKILL)


def config_maps(cluster):
    return {found["metadata"]["name"] for found in cluster.get("configmaps")["items"]}


def test_blank_volume_and_lost_record(running):
    cluster = running("ha", **THREE_MASTERS)
    before = cluster.machines()
    with watched(cluster, "all masters killed, one volume wiped, etcd's record deleted") as result:
        for master in MASTERS[1:]:
            cluster.on(cluster.machine(master), "systemctl", "stop", "keelson-agent", "etcd-main")
        delete_record(cluster, layout.etcd_record("main"))
        wipe(cluster, "master-0")

        def refuses():
            return "etcd main has held data" in cluster.run("keelson", "status", check=False).stdout

        eventually("the blank member to refuse to found a cluster", refuses, 300)
        for master in MASTERS[1:]:
            cluster.sandbox("fault", "kill", *before[master])
        wait_until_healed(cluster, before, set(MASTERS))
    result.assert_unharmed(None)


def test_restore_killed_then_undone(running):
    cluster = running("ha", **THREE_MASTERS)
    cluster.run("keelson", "etcd", "backup")
    with watched(cluster, "a restore killed, then undone") as result:
        kill_restore(cluster, after="Stopping etcd")
        cluster.run("keelson", "etcd", "restore", "--undo", seconds=900)
    result.assert_unharmed(None)
    cluster.assert_etcd("main", *MASTERS)


def test_restore_killed_then_run_again(running):
    cluster = running("ha", **THREE_MASTERS)
    cluster.kubectl("create", "configmap", "before-the-backup")
    backup = cluster.run("keelson", "etcd", "backup").stdout.strip()
    cluster.kubectl("create", "configmap", "after-the-backup")
    kill_restore(cluster, after=f"Restoring {backup}")
    assert cluster.run("keelson", "etcd", "restore", "--yes", seconds=900).stdout == f"Restored {backup}.\n"
    eventually("the cluster to be whole", cluster.is_whole, 300)
    assert config_maps(cluster) & {"before-the-backup", "after-the-backup"} == {"before-the-backup"}
    cluster.assert_etcd("main", *MASTERS)


def test_two_operators(running):
    cluster = running("ha", **THREE_MASTERS)
    before = cluster.machines()
    cluster.configure(masters={"generation": cluster.settings["masters"].get("generation", 0) + 1})
    with watched(cluster, "two operators at once") as result:
        up = cluster.start_up()
        eventually("the first master's turn", lambda: "replacing it" in cluster.log.read_text(), 300)
        second = cluster.run("keelson", "etcd", "restore", "--yes", check=False)
        while up.poll() is None:
            cluster.run("keelson", "status", check=False)
    assert up.returncode == 0, cluster.log.read_text()[-4000:]
    assert "Another operator is changing this cluster: `pulumi up`" in second.stderr
    result.assert_unharmed(PLANNED_SECONDS)
    assert replaced(before, cluster.machines()) == set(MASTERS)
    listed = cluster.aws("s3").list_objects_v2(Bucket=cluster.outputs()["bucket"], Prefix=records.RESTORE)
    assert listed["KeyCount"] == 0


def wait_for_line(cluster, text):
    eventually(f"the roll to say {text!r}", lambda: text in cluster.log.read_text(), 600)


def tell_agents(cluster, verb, groups):
    for group in groups:
        cluster.on(cluster.machine(group), "systemctl", verb, "keelson-agent")


def followers(cluster):
    return sorted(set(MASTERS) - {cluster.etcd_leader()})


def test_roll_killed_and_completed_record_lost(running):
    cluster = running("ha", **THREE_MASTERS)
    before, chosen = cluster.machines(), followers(cluster)
    cluster.configure(replace=[cluster.machine(group) for group in chosen])
    with watched(cluster, "a roll killed, and `state/completed.json` deleted") as result:
        up = cluster.start_up()
        wait_for_line(cluster, "stopping its API server")
        eventually(
            "a master to halt", lambda: "halted" in cluster.run("keelson", "status", check=False).stdout
        )
        kill(up)
        delete_record(cluster, records.COMPLETED)
        cluster.pulumi("cancel", "--yes")
        up, running_masters = cluster.start_up(), set()
        while up.poll() is None:
            running_masters.add(len(cluster.machines("master")))
            time.sleep(1)
    assert up.returncode == 0, cluster.log.read_text()[-4000:]
    assert min(running_masters) >= 2
    result.assert_unharmed(PLANNED_SECONDS)
    assert replaced(before, cluster.machines()) == set(chosen)


def test_leader_dies_while_a_master_is_replaced(running):
    cluster = running("ha", **THREE_MASTERS)
    before, leader, chosen = cluster.machines(), cluster.etcd_leader(), followers(cluster)[0]
    cluster.configure(replace=[cluster.machine(chosen)])
    with watched(cluster, "the leader dies while another master is replaced") as result:
        up = cluster.start_up()
        eventually("the master to go", lambda: cluster.machines().get(chosen) != before[chosen], 600)
        cluster.sandbox("fault", "kill", *before[leader])
        assert up.wait(900) == 0, cluster.log.read_text()[-4000:]
        wait_for_members(cluster)
    result.assert_unharmed(None)
    assert replaced(before, cluster.machines()) == {leader, chosen}


def test_all_agents_stopped_mid_roll(running):
    cluster = running("ha", **THREE_MASTERS)
    before, (first, second) = cluster.machines(), followers(cluster)
    patient = cluster.settings
    cluster.configure(replace=[cluster.machine(first), cluster.machine(second)], timeouts={"bootSeconds": 90})
    with watched(cluster, "all agents stopped mid-roll") as result:
        up = cluster.start_up()
        wait_for_line(cluster, f"{first}: done")
        eventually("the new master to be up", cluster.is_whole, 300)
        tell_agents(cluster, "stop", MASTERS)
        assert up.wait(1200) != 0
        diagnostics = cluster.log.read_text().partition("Diagnostics:")[2]
        assert "Reboot a machine whose agent is silent" in diagnostics, diagnostics
        assert replaced(before, cluster.machines()) == {first}
        tell_agents(cluster, "start", MASTERS)
        cluster.settings = patient | {"replace": cluster.settings["replace"]}
        cluster.up()
    result.assert_unharmed(PLANNED_SECONDS)
    assert replaced(before, cluster.machines()) == {first, second}


def set_quota(cluster, size):
    """Filling the real 4 GiB three times over would take more memory than the sandbox's machines have."""
    for master in map(cluster.machine, MASTERS):
        edit = f"s/^quota-backend-bytes: .*/quota-backend-bytes: {size}/"
        cluster.on(master, "sed", "--in-place", edit, "/etc/keelson/etcd-main.yaml")
        cluster.on(master, "systemctl", "restart", "etcd-main")
        eventually("the member to be back", cluster.reports_healthy)


def test_etcd_filled_to_its_quota(running):
    cluster = running("ha", **THREE_MASTERS)
    set_quota(cluster, SMALL_QUOTA)
    filler = cluster.folder / "filler"
    filler.write_text("x" * 900_000)

    def is_stored(number):
        done = cluster.kubectl(
            "create", "configmap", f"filler-{number}", f"--from-file={filler}", check=False
        )
        assert not done.returncode or "database space exceeded" in done.stderr, done.stderr
        return not done.returncode

    def status():
        return cluster.run("keelson", "status", check=False)

    with watched(cluster, "etcd filled to its quota") as result:
        stored = next(number for number in range(200) if not is_stored(number))
        # Making room may get etcd just below its quota before any agent reports that it is full.
        eventually("the status to tell", lambda: "keep etcd within its quota" in status().stdout, 180)
        assert status().returncode == 1
        cluster.kubectl("delete", "configmap", *(f"filler-{number}" for number in range(stored)))
        eventually("etcd to take writes", lambda: is_stored("again"), 300)
        # The API server drops what was deleted within ten minutes.
        eventually("the warning to end", lambda: status().returncode == 0, 900)
    result.assert_unharmed(None)
    set_quota(cluster, 4 << 30)


def test_dedicated_etcd_shrunk_while_its_agents_are_silent(running):
    dedicated = {"main": {"placement": "dedicated", "members": 3}, "events": None}
    cluster = running("ha", masters={"count": 1}, network={"topology": "private"}, etcd=dedicated)
    hosts = [f"etcd-main-{index}" for index in range(3)]
    with watched(cluster, "dedicated etcd shrunk while its agents are silent") as result:
        tell_agents(cluster, "stop", hosts)
        before = cluster.machines()
        output = cluster.up(succeeds=False, etcd={"main": {"members": 1}}, timeouts={"bootSeconds": 90})
        assert "Reboot a machine whose agent is silent" in output
        assert cluster.machines() == before
        tell_agents(cluster, "start", hosts)
        cluster.up(timeouts=None)
    result.assert_unharmed(None)  # the only master is replaced
    assert cluster.etcd_states() == {hosts[0]: "leader"}


def test_hung_worker_repaired(running):
    cluster = running("ha", **THREE_MASTERS)
    cluster.up(repair={"afterMinutes": 1})
    before, hung = cluster.machines(), cluster.machine("nodes-workers")
    with watched(cluster, "a hung worker repaired") as result:
        cluster.on(hung, "systemctl", "stop", "keelson-agent", "kubelet", "containerd")
        eventually("the worker to go", lambda: hung not in cluster.machines()["nodes-workers"], 480)
        eventually("its successor", lambda: len(cluster.machines().get("nodes-workers", ())) == 2)
    result.assert_unharmed(DEATH_SECONDS)
    assert replaced(before, cluster.machines()) == {"nodes-workers"}
    assert before["nodes-workers"] - {hung} < cluster.machines()["nodes-workers"]
    cluster.up(repair={"afterMinutes": None})
