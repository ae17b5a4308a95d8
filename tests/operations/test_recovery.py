"""`restoreFrom`, against the emulated APIs: what is refused, what is ordered, and what is taken over."""

import json
from contextlib import suppress
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations import (
    backups,
    providers,
    records,
    recovery,
    recovery_guard,
    restore,
    takeover,
    updates,
)
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.lookups import connection_for
from pulumi_keelson.protocol import keyring, layout
from pulumi_keelson.protocol.etcd import read_record
from pulumi_keelson.protocol.trust import Trust
from tests.agent.fakes import instance, merge_patched, node
from tests.operations.test_snapshots import KEY, OTHER_KEY, named, snapshot, stored_secret
from tests.render.specs import NAMES, REGION
from tests.sandbox.aws_rig import OPERATOR, serving_the_sdk, tagged

ISSUER = "https://keelson-old-0123456789-oidc.s3.eu-west-1.amazonaws.com"
NAME = "20260101T000000Z.db"
RECOVERY = {"url": f"s3://old-backups/etcd/{NAME}", "serviceCidr": "100.64.0.0/16", "minor": 34}
INPUTS = {"location": asdict(NAMES), "access": {"accessKey": OPERATOR[0], "secretKey": OPERATOR[1]}}
FLAGS = f"--service-account-issuer={ISSUER}\x1a(--service-cluster-ip-range=100.64.0.0/16\x1a"
API_SERVER = f"registry.k8s.io/kube-apiserver:v1.34.3\x1a\x0ekube-apiserver\x1aZ{FLAGS}"
BACKUP = snapshot(API_SERVER.encode(), stored_secret(KEY))


@pytest.fixture
def aws(monkeypatch):
    with serving_the_sdk() as served:
        served.s3, served.said = served.client("s3"), []
        make(
            served,
            "old-backups",
            {f"etcd/{NAME}": BACKUP, "keys.json": json.dumps({"secretsKey": named(KEY).secret})},
        )
        for name in ("tell", "warn"):
            monkeypatch.setattr(recovery_guard, name, served.said.append)
        connection_for(INPUTS).say = len
        yield served


def make(aws, bucket, objects):
    aws.s3.create_bucket(Bucket=bucket, CreateBucketConfiguration={"LocationConstraint": REGION})
    for key, body in objects.items():
        aws.s3.put_object(Bucket=bucket, Key=key, Body=body)


def refusals(olds={}, **changed):  # noqa: B006
    found = recovery_guard.recovery_refusals(
        olds, INPUTS | {"recovery": RECOVERY | changed}, may_be_preview=True
    )
    return "\n".join(found)


def test_a_backup_of_version_1_is_taken_and_its_issuer_is_reported(aws):
    assert refusals() == ""
    assert f"whose issuer is {ISSUER}" in aws.said[-1]


@pytest.mark.parametrize(
    ("key", "body", "told"),
    [
        (f"etcd/{NAME}", None, "does not exist"),
        (f"etcd/{NAME}", BACKUP[:-40], "cut short"),
        (f"etcd/{NAME}", b"", "cut short"),
        (f"etcd/{NAME}", snapshot(b"another tool's"), "not from a Keelson cluster"),
        ("keys.json", None, "no key beside"),
        ("keys.json", json.dumps({"secretsKey": named(OTHER_KEY).secret}), "no key beside"),
        ("keys.json", "{", "damaged keys.json"),
    ],
    ids=range(7),
)
def test_a_backup_that_would_not_work_is_refused(aws, key, body, told):
    aws.s3.delete_object(Bucket="old-backups", Key=key)
    if body is not None:
        aws.s3.put_object(Bucket="old-backups", Key=key, Body=body)
    assert told in refusals()


def test_all_settings_that_do_not_fit_are_refused_at_once(aws):
    told = refusals(serviceCidr="10.96.0.0/12", minor=33).splitlines()
    assert [line.partition(":")[0] for line in told] == ["network.serviceCidr", "kubernetesVersion"]
    assert (refusals(minor=35), bool(refusals(minor=36))) == ("", True)


@pytest.mark.parametrize("left", ["bucket", "security group", "record"])
def test_what_another_cluster_holds_of_the_names_is_refused(aws, left):
    route53 = aws.client("route53")
    zone = route53.create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"]["Id"]
    named_so = {"publicName": "api.example.com", "zone": "example.com"}
    assert refusals(**named_so) == ""
    if left == "bucket":
        make(aws, NAMES.bucket, {})
    elif left == "security group":
        aws.ec2.create_security_group(
            GroupName="a", Description="a", TagSpecifications=tagged("security-group", **NAMES.tags)
        )
    else:
        record = {
            "Name": "api.example.com",
            "Type": "A",
            "TTL": 60,
            "ResourceRecords": [{"Value": "192.0.2.1"}],
        }
        changes = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": record}]}
        route53.change_resource_record_sets(HostedZoneId=zone, ChangeBatch=changes)
    assert ("Set another name" if left == "record" else "Set another clusterName") in refusals(**named_so)


def test_the_update_stops_at_the_guard_if_a_preview_could_not_check(aws):
    aws.s3.delete_object(Bucket="old-backups", Key="keys.json")
    with pytest.raises(OperationFailed, match="no key beside"):
        providers.GuardProvider().act({}, INPUTS | {"recovery": RECOVERY})


@pytest.fixture
def prepare(aws):
    make(aws, NAMES.bucket, {layout.SECRETS_KEY: named(OTHER_KEY).secret})
    for bucket in ("new-backups", "the-copy"):
        make(aws, bucket, {})
    places = {"backupBucket": "new-backups", "backupPlaces": ["s3://new-backups", "s3://the-copy/shop"]}
    inputs = INPUTS | places | {"recovery": RECOVERY, "founder": "master-0", "rotation": {}}
    return lambda **changed: updates.prepare_bucket(inputs | changed)


def test_a_new_cluster_gets_the_backup_its_keys_and_the_order(aws, prepare):
    prepare(rotation={"authorities": 2})
    bucket = connection_for(INPUTS).bucket
    record = read_record(bucket, "main")[0]
    assert (record.snapshot, record.founder, record.is_founded) == (NAME, "master-0", False)
    assert aws.s3.get_object(Bucket="new-backups", Key=f"etcd/{NAME}")["Body"].read() == BACKUP
    assert set(keyring.secrets_keys(bucket)) == {named(KEY), named(OTHER_KEY)}
    assert keyring.recorded_trust(bucket) == Trust.settled_at({"authorities": 2})
    aws.s3.put_object(Bucket="the-copy", Key=f"shop/etcd/{NAME}", Body=BACKUP)
    assert refusals({"a": "guard"}, url=f"s3://the-copy/shop/etcd/{NAME}") == ""  # the copy alone will do


@pytest.mark.parametrize(
    ("key", "document"),
    [
        (records.COMPLETED, {}),
        (layout.held_data("master-0"), {"generation": "live"}),
        (layout.etcd_record("main"), {"generation": "live", "founder": "master-0", "founded": True}),
        (records.RECOVERY, {"url": RECOVERY["url"], "issuers": [], "hasEnded": True}),
        (layout.CLUSTER_CONFIG, {"backups": {"bucket": "old-backups"}}),
    ],
    ids=range(5),
)
def test_any_one_sign_of_data_keeps_it_from_restoring(aws, prepare, key, document):
    bucket = connection_for(INPUTS).bucket
    bucket.write(key, document)
    before = read_record(bucket, "main")
    prepare()
    assert read_record(bucket, "main") == before
    assert refusals({"a": "guard"}) == "" and "has no effect" in aws.said[-1]


def test_etcd_restore_refuses_another_clusters_backup_even_if_no_secret_is_encrypted(aws):
    make(aws, NAMES.bucket, {layout.CLUSTER_CONFIG: json.dumps({"backups": {"bucket": "old-backups"}})})
    aws.s3.put_object(Bucket="old-backups", Key=f"etcd/{NAME}", Body=snapshot(API_SERVER.encode()))
    connection = connection_for(INPUTS)
    with pytest.raises(OperationFailed, match="is from another cluster"):
        backups.check(connection, backups.find(connection, NAME))


class Killed(BaseException):
    pass


class Api:
    """Objects by path. A finalizer keeps one from going, and the `fuse`th change kills the operator."""

    def __init__(self, objects, fuse):
        self.objects, self.fuse = objects, fuse

    def items(self, path, query=""):
        return [one for key, one in self.objects.items() if key.split("/")[-2] == path.rpartition("/")[2]]

    each = items

    def send(self, method, path, body=None, tolerate=()):
        if method != "GET":
            self.fuse -= 1
            if self.fuse == -1:
                raise Killed
        if method == "POST":
            made = merge_patched(body, {"metadata": {"uid": "new", "namespace": "shop"}})
            assert self.objects.setdefault(f"{path}/{body['metadata']['name']}", made) is made
        elif method == "PATCH" and path in self.objects:
            self.objects[path] = merge_patched(self.objects[path], body)
        elif method == "DELETE" and not self.objects.get(path, {}).get("metadata", {}).get("finalizers"):
            self.objects.pop(path, None)
        return self.objects.get(path)


def thing(name, **spec):
    return {"metadata": {"name": name, "namespace": "shop", "uid": "old"}, "spec": spec}


@pytest.mark.parametrize("fuse", range(-1, 10))
def test_a_copy_lets_go_of_the_former_cluster_wherever_it_is_killed(aws, prepare, monkeypatch, fuse):
    prepare()
    held, shop = {"metadata": {"finalizers": ["held"]}}, "/api/v1/namespaces/shop"
    objects = {
        "/api/v1/nodes/old": node("old", "i-9"),
        "/api/v1/nodes/new": node("new", "i-1"),
        f"{shop}/pods/stranded": thing("stranded", nodeName="old"),
        f"{shop}/pods/running": thing("running", nodeName="new"),
        f"{shop}/services/web": merge_patched(thing("web", type="LoadBalancer"), held),
        f"{takeover.VOLUMES}/data": thing("data", persistentVolumeReclaimPolicy="Delete"),
        f"{takeover.ATTACHMENTS}/data": merge_patched(thing("data"), held),
        "/apis/rbac/clusterrolebindings/dropped": thing("dropped"),
    }
    connection, api = connection_for(INPUTS), Api(objects, fuse)
    monkeypatch.setattr(connection.fleet, "machines", lambda: [instance(1)])
    monkeypatch.setattr(restore, "forget_retired_keys", lambda *_: None)
    monitor = SimpleNamespace(connection=connection, api=api, plan=SimpleNamespace(encrypts_secrets=True))
    while not recovery.read_note(connection.bucket).has_ended:
        with suppress(Killed):
            takeover.Takeover(monitor, aws.said.append).run(["/apis/rbac/clusterrolebindings/dropped"], [])
    assert [path.split("/", 3)[3] for path in sorted(objects)] == [
        "namespaces/shop/pods/running",
        "namespaces/shop/services/web",
        "nodes/new",
        "persistentvolumes/data",
    ]
    assert objects[f"{shop}/services/web"]["metadata"]["uid"] == "new"
    assert objects[f"{takeover.VOLUMES}/data"]["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
