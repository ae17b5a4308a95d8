"""Drills: keys are rotated, a destroyed cluster is recovered, and somebody hears when backups stop."""

import base64
import json
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.cluster.rehearsal import HARSH, eventually
from tests.cluster.test_3_changes import MASTERS, THREE_MASTERS, kill
from tests.cluster.watch import PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]

KINDS = ("authorities", "serviceAccountKey", "secretsKey")
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
SECRETS = 10_000
COPY = "shop-dr"
ROLE = {"iam": {"serviceAccounts": {"default": {"iamPolicies": ["arn:aws:iam::aws:policy/ReadOnlyAccess"]}}}}


def raised(cluster):
    counters = cluster.settings.get("rotation", {})
    return {"rotation": {kind: counters.get(kind, 0) + 1 for kind in KINDS}}


def save_login(cluster):
    file = cluster.folder / "leaked.yaml"
    file.write_text(cluster.outputs()["kubeconfig"])
    return file


def is_refused(cluster, login):
    """The API server itself must refuse it, whether or not its holder trusts the new CA."""
    config = cluster.folder / "leaked-and-trusting.yaml"
    shutil.copy(login, config)
    name, outputs = cluster.stack, cluster.outputs()
    authority = base64.b64encode(outputs["certificateAuthority"].encode()).decode()
    for key, value in (("certificate-authority-data", authority), ("server", outputs["apiEndpoint"])):
        cluster.kubectl("--kubeconfig", config, "config", "set", f"clusters.{name}.{key}", value)
    told = cluster.kubectl("--kubeconfig", config, "get", "nodes", check=False).stderr
    return "Unauthorized" in told or "provide credentials" in told


def key_names(cluster):
    """Return the names of the keys under which etcd holds the Secrets now."""
    held = cluster.etcdctl(cluster.machine("master-0"), "main", "get", "/registry/secrets/", "--prefix")[
        "kvs"
    ]
    return {base64.b64decode(one["value"]).split(b":")[4].decode() for one in held}


def secret_of(cluster, name):
    return base64.b64decode(cluster.get("secret", name)["data"]["password"]).decode()


def assert_rotated(cluster, leaked):
    counter = cluster.settings["rotation"]["secretsKey"]
    assert is_refused(cluster, leaked)
    assert key_names(cluster) == {f"keelson-{counter}"}
    trusted = cluster.get("configmap", "extension-apiserver-authentication", "--namespace=kube-system")[
        "data"
    ]
    assert trusted["client-ca-file"].strip() == cluster.outputs()["certificateAuthority"].strip()
    assert json.loads(cluster.run("keelson", "status", "--json").stdout)["healthy"]
    cluster.assert_settled()


def assert_pods_reach_the_api(cluster):
    """A pod has the new CA and a good token. So do CoreDNS and kube-proxy, or `verify` finds no Service."""
    read = ("exec", "deployment/guarded", "--", "cat")
    assert (
        cluster.outputs()["certificateAuthority"].strip()
        in cluster.kubectl(*read, f"{ACCOUNT}/ca.crt").stdout
    )
    token = cluster.kubectl(*read, f"{ACCOUNT}/token").stdout
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}
    answer = cluster.kubectl("create", "--output=json", "--filename=-", stdin=json.dumps(review)).stdout
    assert json.loads(answer)["status"]["authenticated"]
    cluster.run("keelson", "verify", seconds=900)


def test_all_keys_rotated(running):
    cluster = running("ha", **THREE_MASTERS, **ROLE)
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=password=before")
    leaked, before = save_login(cluster), cluster.machines()
    with watched(cluster, "all three kinds of key rotated", logs_in_anew=True) as result:
        cluster.up_as_foretold(**raised(cluster))
    result.assert_unharmed(PLANNED_SECONDS)
    assert (cluster.machines(), secret_of(cluster, "kept")) == (before, "before")
    assert_rotated(cluster, leaked)
    assert_pods_reach_the_api(cluster)
    cluster.assert_etcd("main", *MASTERS)


def test_rotation_killed_at_each_stage(running):
    cluster = running("ha", **THREE_MASTERS, **ROLE)
    leaked = save_login(cluster)
    cluster.configure(**raised(cluster))
    stages = ("authorities: trusting both", "serviceAccountKey: using the new", "authorities: using the new")
    with watched(cluster, "a rotation killed at each stage, then resumed", logs_in_anew=True) as result:
        for stage in (*stages, "dropping the old"):
            up = cluster.start_up()
            eventually(
                stage,
                lambda stage=stage: "taking the keys" in cluster.log.read_text().partition(stage)[2],
                1500,
            )
            kill(up)
            cluster.pulumi("cancel", "--yes")
        cluster.up()
    result.assert_unharmed(PLANNED_SECONDS)
    assert_rotated(cluster, leaked)
    assert_pods_reach_the_api(cluster)


def timed_up(cluster, **settings):
    began = time.monotonic()
    cluster.up(**settings)
    return time.monotonic() - began


def fill_with_secrets(cluster):
    cluster.run(
        sys.executable,
        Path(__file__).with_name("many_secrets.py"),
        save_login(cluster),
        SECRETS,
        seconds=1800,
    )
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=password=before")


def back_up(cluster, result):
    """Return a new backup's name, and the numbers of the writes that were acknowledged before it began."""
    written = {attempt["number"] for attempt in result.acknowledged}
    return cluster.run("keelson", "etcd", "backup").stdout.strip(), written


def test_rotated_destroyed_and_recovered(rehearsal):
    cluster = rehearsal
    cluster.begin("dev", *HARSH, updates={"inPlace": False})
    first_up = timed_up(cluster)
    fill_with_secrets(cluster)
    leaked = save_login(cluster)
    with watched(cluster, "one master's keys rotated, with 10,000 Secrets", logs_in_anew=True) as rotation:
        name, written = back_up(cluster, rotation)
        cluster.up(**raised(cluster))
    rotation.assert_unharmed(None)
    assert_rotated(cluster, leaked)
    url = f"s3://{cluster.outputs()['backupBucket']}/etcd/{name}"
    cluster.pulumi("destroy", "--yes", "--skip-preview", seconds=1200)
    recovery = timed_up(cluster, restoreFrom=url)
    print(f"a first up: {first_up:.0f} s; a recovery with {SECRETS} Secrets: {recovery:.0f} s")
    assert secret_of(cluster, "kept") == "before" and is_refused(cluster, leaked) and cluster.is_whole()
    assert written <= rotation.kept(cluster)
    with watched(cluster, "`pulumi up` with `restoreFrom` left in the config") as result:
        cluster.up(tags={"Recovered": "yes"})
    result.assert_unharmed(PLANNED_SECONDS)
    eventually("the Secrets to be rewritten", lambda: key_names(cluster) == {"keelson-1"}, 1200)
    assert_rotated(cluster, leaked)


def test_recovered_in_another_region_from_the_copy(rehearsal):
    cluster = rehearsal
    cluster.begin("dev", *HARSH, backups={"copyTo": f"s3://{COPY}"})
    s3 = cluster.aws("s3", "eu-central-1")
    s3.create_bucket(Bucket=COPY, CreateBucketConfiguration={"LocationConstraint": "eu-central-1"})
    cluster.up(backups={"keepAfterDestroy": False})
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=password=before")
    with watched(cluster, "a backup copied to another region") as result:
        name, written = back_up(cluster, result)
    result.assert_unharmed(PLANNED_SECONDS)
    leaked, url = save_login(cluster), f"s3://{COPY}/etcd/{name}"
    cluster.pulumi("destroy", "--yes", "--skip-preview", seconds=1200)
    cluster.pulumi("stack", "rm", "--yes", "--preserve-config")
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == [COPY]
    settings, cluster.region = cluster.settings, "eu-central-1"
    cluster.settings = settings
    assert "Service accounts' tokens now come from" in cluster.up(restoreFrom=url)
    assert secret_of(cluster, "kept") == "before" and is_refused(cluster, leaked) and cluster.is_whole()
    assert written <= result.kept(cluster)
    cluster.kubectl("rollout", "status", "deployment/guarded", "--timeout=180s")
    cluster.assert_settled()


def test_alarm_when_backups_stop(running):
    cluster = running("dev", backups={"intervalMinutes": 1}, etcd={"metrics": {"enabled": True}})
    s3, bucket = cluster.aws("s3"), cluster.outputs()["backupBucket"]

    def alarms():
        found = cluster.aws("cloudwatch").describe_alarms(StateValue="ALARM")["MetricAlarms"]
        return [alarm["AlarmName"].split("-", 3)[3] for alarm in found]

    eventually("the masters to report", lambda: not alarms(), 300)
    denial = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:PutObject",
        "Resource": f"arn:aws:s3:::{bucket}/*",
    }
    with watched(cluster, "backups stop, and an alarm is raised") as result:
        s3.put_bucket_policy(
            Bucket=bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [denial]})
        )
        assert eventually("an alarm", alarms, 900) == ["backup-late"]
        status = cluster.run("keelson", "status", "--json", check=False)
        assert (status.returncode, json.loads(status.stdout)["healthy"]) == (1, False)
        assert "could not back up etcd" in cluster.run("keelson", "logs", "master-0", "-p", "agent").stdout
        s3.delete_bucket_policy(Bucket=bucket)
        eventually("the alarm to end", lambda: not alarms(), 600)
    result.assert_unharmed(PLANNED_SECONDS)
    worker, master = cluster.machine("nodes-workers"), cluster.address(cluster.machine("master-0"))
    assert "==> kubelet <==" in cluster.run("keelson", "logs", worker).stdout
    script = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    assert (
        "etcd_server_has_leader 1"
        in cluster.on(worker, "python3", "-c", script, f"http://{master}:2383/metrics").stdout
    )
