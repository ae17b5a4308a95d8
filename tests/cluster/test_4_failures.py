"""Drills: machines, zones and volumes are lost. Only a restore takes a command; the rest heals itself."""

import base64
import json
import time

import pytest

from tests.cluster.rehearsal import eventually, is_ready, replaced
from tests.cluster.test_3_changes import MASTERS, THREE_MASTERS
from tests.cluster.watch import DEATH_SECONDS, PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]


def wait_until_healed(cluster, before, lost):
    eventually("the groups to replace their machines", lambda: replaced(before, cluster.machines()) == lost)
    wait_for_members(cluster)


def wait_for_members(cluster):
    eventually(
        "every member to vote", lambda: set(cluster.etcd_states().values()) == {"leader", "follower"}, 300
    )
    cluster.assert_etcd("main", *MASTERS)


def wipe(cluster, *hosts):
    names = [f"{cluster.stack}-{host}-etcd-main" for host in hosts]
    volumes = cluster.aws("ec2").describe_volumes(Filters=[{"Name": "tag:Name", "Values": names}])["Volumes"]
    assert len(volumes) == len(hosts)
    for volume in volumes:
        cluster.sandbox("fault", "wipe-volume", volume["VolumeId"])


def lose_everything_and_restore(cluster, name, hosts):
    """The writes that are lost must be those after the backup, which also shows that a loss is seen."""
    with watched(cluster, name) as result:
        backup_began = time.time()
        backup = cluster.run("keelson", "etcd", "backup").stdout.strip()
        backup_ended = time.time()
        result.wait_for_writes(20)
        revision = int(cluster.get("namespaces")["items"][-1]["metadata"]["resourceVersion"])
        wipe(cluster, *hosts)
        wiped = time.time()

        def all_wait():
            return cluster.run("keelson", "status", check=False).stdout.count("keelson etcd restore") == len(
                hosts
            )

        eventually("every host to wait for a restore", all_wait, 300)
        assert not [attempt for attempt in result.acknowledged if attempt["sent"] > wiped]
        cluster.run("keelson", "etcd", "restore", backup, "--yes", seconds=900)

    def written(after, before):
        return {a["number"] for a in result.acknowledged if a["sent"] > after and a["acknowledged"] < before}

    # The snapshot was taken at one moment while the command ran, and all from then until the wipe is lost.
    assert written(backup_ended, wiped) <= result.lost <= written(backup_began - 1, wiped)
    assert result.lost == {number for number in written(0, wiped) if number >= min(result.lost)}
    listing = json.loads(cluster.kubectl("get", "--raw", "/api/v1/namespaces").stdout)
    assert int(listing["metadata"]["resourceVersion"]) > revision + 10**8
    cluster.assert_etcd("main", *hosts)


def test_leader_killed(running):
    cluster = running("ha", **THREE_MASTERS)
    before, victim = cluster.machines(), cluster.etcd_leader()
    with watched(cluster, "the etcd leader's machine killed") as result:
        cluster.sandbox("fault", "kill", cluster.machine(victim))
        wait_until_healed(cluster, before, {victim})
    result.assert_unharmed(DEATH_SECONDS)


def test_zone_cut_off(running):
    cluster = running("ha", **THREE_MASTERS)
    before, victim = cluster.machines(), cluster.machine(cluster.etcd_leader())
    zone = cluster.nodes()[victim]["metadata"]["labels"]["topology.kubernetes.io/zone"]

    def noticed():
        listed = cluster.kubectl("get", "nodes", "--output", "json", "--request-timeout=5s", check=False)
        return listed.returncode == 0 and not all(map(is_ready, json.loads(listed.stdout)["items"]))

    with watched(cluster, "a zone cut off, then healed") as result:
        cluster.sandbox("fault", "cut-zone", zone)
        try:
            eventually("the zone's nodes to be missed", noticed, 180)
            result.wait_for_writes()
        finally:
            cluster.sandbox("fault", "heal-zone", zone)
        wait_for_members(cluster)
    result.assert_unharmed(DEATH_SECONDS)
    assert cluster.machines() == before


def test_all_masters_killed(running):
    cluster = running("ha", **THREE_MASTERS)
    before = cluster.machines()
    with watched(cluster, "all masters killed at once") as result:
        for master in MASTERS:
            cluster.sandbox("fault", "kill", *before[master])
        wait_until_healed(cluster, before, set(MASTERS))
    result.assert_unharmed(None)


def test_master_rebooted(running):
    cluster = running("ha", **THREE_MASTERS)
    before, master = cluster.machines(), cluster.machine("master-1")

    def api_server_starts():
        name = cluster.nodes()[master]["metadata"]["name"]
        status = cluster.get("pod", f"kube-apiserver-{name}", "--namespace", "kube-system")["status"]
        containers = status.get("containerStatuses", [])  # a new mirror pod has none
        return [found["state"].get("running") for found in containers if found["ready"]]

    first = eventually("its API server's pod to be ready", api_server_starts)
    with watched(cluster, "a master rebooted") as result:
        cluster.sandbox("fault", "reboot", master)
        result.wait_for_writes(60)
        wait_for_members(cluster)
        eventually("its API server to run again", lambda: api_server_starts() not in ([], first), 300)
    result.assert_unharmed(DEATH_SECONDS)
    assert cluster.machines() == before


def test_one_volume_wiped(running):
    cluster = running("ha", **THREE_MASTERS)
    before = cluster.machines()
    with watched(cluster, "one etcd volume wiped") as result:
        wipe(cluster, "master-0")
        wait_until_healed(cluster, before, {"master-0"})
    result.assert_unharmed(DEATH_SECONDS)


def test_restore_after_all_wiped(running):
    lose_everything_and_restore(running("ha", **THREE_MASTERS), "restore after all are wiped", MASTERS)


def test_join_token_expired(running):
    cluster = running("ha", **THREE_MASTERS)
    s3, place = cluster.aws("s3"), {"Bucket": cluster.outputs()["bucket"], "Key": "join/token.json"}
    old = json.load(s3.get_object(**place)["Body"]) | {"expires": "2020-01-01T00:00:00Z"}
    before = cluster.machines()["nodes-workers"]
    autoscaling = cluster.aws("autoscaling")
    (group,) = (name for name in cluster.status()["inventory"]["auto-scaling groups"] if "workers" in name)

    def accepted():
        options = (
            "--kubeconfig=/dev/null",
            f"--server={cluster.outputs()['apiEndpoint']}",
            "--insecure-skip-tls-verify",
        )
        return (
            cluster.kubectl("auth", "whoami", *options, f"--token={old['token']}", check=False).returncode
            == 0
        )

    with watched(cluster, "a worker launched after the join token expired") as result:
        assert accepted()
        # Months pass: the token's date lies in the past, in the bucket and in the API.
        s3.put_object(**place, Body=json.dumps(old))
        expiry = json.dumps({"data": {"expiration": base64.b64encode(old["expires"].encode()).decode()}})
        cluster.kubectl(
            "patch", "secret", f"bootstrap-token-{old['token'][:6]}", "-n", "kube-system", "-p", expiry
        )
        eventually("the old token to be refused", lambda: not accepted())
        autoscaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=len(before) + 1)
        eventually("the new worker to launch", lambda: cluster.machines()["nodes-workers"] > before)
    result.assert_unharmed(PLANNED_SECONDS)
    cluster.assert_settled()  # a size that an autoscaler set is no change
