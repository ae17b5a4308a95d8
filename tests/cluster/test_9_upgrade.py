"""The present code takes over a cluster that an earlier release built. See docs/compatibility.md."""

import base64
import hashlib
import json

import pytest

from tests.cluster.rehearsal import HARSH, replaced
from tests.cluster.watch import PLANNED_SECONDS, watched
from tests.upgrade import checkpoint, interface
from tests.upgrade.releases import RELEASES, recording

pytestmark = [pytest.mark.machines, pytest.mark.parametrize("release", RELEASES)]

MASTERS = ("master-0", "master-1", "master-2")


def recorded(release, name):
    return json.loads((recording(release) / f"{name}.json").read_text())


def lasting_things(cluster):
    """What AWS has that an upgrade must keep, each with something that a replacement would change."""
    ec2, s3, outputs = cluster.aws("ec2"), cluster.aws("s3"), cluster.outputs()

    def named(pattern):
        return [{"Name": "tag:Name", "Values": [f"{cluster.stack}-{pattern}"]}]

    def digest(bucket, key):
        return hashlib.sha256(s3.get_object(Bucket=bucket, Key=key)["Body"].read()).hexdigest()

    volumes = ec2.describe_volumes(Filters=named("*-etcd-*"))["Volumes"]
    interfaces = ec2.describe_network_interfaces(Filters=named("master-*"))["NetworkInterfaces"]
    balancers = cluster.aws("elbv2").describe_load_balancers()["LoadBalancers"]
    groups = cluster.aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    return {
        "volumes": {found["VolumeId"] for found in volumes},
        "interfaces": {found["NetworkInterfaceId"]: found["PrivateIpAddress"] for found in interfaces},
        "buckets": {found["Name"]: found["CreationDate"] for found in s3.list_buckets()["Buckets"]},
        "balancers": {found["LoadBalancerArn"]: found["CreatedTime"] for found in balancers},
        "groups": {found["AutoScalingGroupARN"]: found["CreatedTime"] for found in groups},
        "roles": {found["RoleId"] for found in cluster.aws("iam").list_roles()["Roles"]},
        "keys": {key: digest(outputs["bucket"], key) for key in keys_under(cluster, "keys/")},
        "kept keys": digest(outputs["backupBucket"], "keys.json"),
        "authority": outputs["certificateAuthority"],
    }


def keys_under(cluster, prefix):
    listed = cluster.aws("s3").list_objects_v2(Bucket=cluster.outputs()["bucket"], Prefix=prefix)
    return [found["Key"] for found in listed["Contents"]]


def stored_word(cluster):
    return base64.b64decode(cluster.get("secret", "password")["data"]["word"]).decode()


def test_the_real_pulumi_plans_only_what_it_may_for_a_recorded_state(rehearsal, release):
    """No machine boots: a preview compares the program with the state, and needs only AWS's APIs."""
    checkpoint.begin(rehearsal, release, checkpoint.STACK)
    stored = recorded(release, "checkpoint")
    checkpoint.load(rehearsal, stored)
    steps = checkpoint.preview(rehearsal)
    assert checkpoint.forbidden(steps) == []
    planned = {step["oldState"]["urn"] for step in steps if "oldState" in step}
    assert len(planned) >= sum("pulumi:providers:" not in urn for urn in stored["resources"])


@pytest.mark.drill
@pytest.mark.long
def test_upgrade_from_a_release(rehearsal, release, tmp_path):
    with checkpoint.installed(rehearsal, release, tmp_path):
        checkpoint.begin(rehearsal, release, "ha", *HARSH)
        rehearsal.up(security={"encryptSecrets": True})
        backup = store_secret_and_back_up(rehearsal)
    take_over_and_restore(rehearsal, release, backup)
    move_to_containerd_2(rehearsal)


def runtimes(cluster):
    return {node["status"]["nodeInfo"]["containerRuntimeVersion"][:15] for node in cluster.nodes().values()}


def move_to_containerd_2(cluster):
    assert runtimes(cluster) == {"containerd://1."}
    with watched(cluster, "containerd 1.7 to 2, and opting in to changes in place") as result:
        cluster.up_as_foretold(
            containerdVersion="2.1.9", mirrors={"keepInBucket": True}, updates={"inPlace": True}
        )
    assert runtimes(cluster) == {"containerd://2."}
    result.assert_unharmed(PLANNED_SECONDS)
    machines = cluster.machines()
    cluster.up_as_foretold(kubelet={"kubeAPIQPS": 20})
    assert cluster.machines() == machines, "opting in took more than one roll"


def store_secret_and_back_up(cluster):
    cluster.kubectl("create", "secret", "generic", "password", "--from-literal=word=open-sesame")
    backup = cluster.run("keelson", "etcd", "backup").stdout.strip()
    cluster.kubectl("create", "configmap", "after-the-backup")
    return backup


def config_maps(cluster):
    return {found["metadata"]["name"] for found in cluster.get("configmaps")["items"]}


def take_over_and_restore(cluster, release, backup):
    (old_agent,) = keys_under(cluster, "agent/")
    assert recorded(release, "providers")["NodeRoll"]["settings"]["general"]["agent"] in old_agent
    kept, machines = lasting_things(cluster), cluster.machines()
    assert [len(kept[kind]) for kind in ("volumes", "interfaces", "buckets", "balancers")] == [6, 3, 2, 1]

    # The present commands, while the old agents run.
    rows = [line.split() for line in cluster.run("keelson", "status").stdout.splitlines()]
    states = {row[1]: row[-1] for row in rows if row and row[0] in machines}
    assert states == {instance: "ready" for instances in machines.values() for instance in instances}
    for etcd in ("main", "events"):
        assert sorted(cluster.etcd_states(etcd).values()) == ["follower", "follower", "leader"]
    assert interface.broken(recorded(release, "sandbox-keys"), checkpoint.status_keys(cluster)) == []
    assert checkpoint.forbidden(checkpoint.preview(cluster)) == []

    with watched(cluster, f"upgrade from {release}") as result:
        cluster.up()
    assert lasting_things(cluster) == kept
    (agent,) = keys_under(cluster, "agent/")
    rendered = cluster.run("keelson", "render", cluster.stack_file, "--group=masters", "--part=user-data")
    assert agent in rendered.stdout
    assert replaced(machines, cluster.machines()) == (set(machines) if agent != old_agent else set())
    cluster.assert_settled()
    assert stored_word(cluster) == "open-sesame"
    assert "after-the-backup" in config_maps(cluster)

    cluster.kubectl("delete", "secret", "password")
    cluster.run("keelson", "etcd", "restore", backup, "--yes", seconds=900)
    assert stored_word(cluster) == "open-sesame"
    assert "after-the-backup" not in config_maps(cluster), "a later backup, such as the roll's, was restored"
    cluster.assert_etcd("main", *MASTERS)
    result.assert_unharmed(PLANNED_SECONDS)
