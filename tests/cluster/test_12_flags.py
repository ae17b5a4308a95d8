"""Drills: no flag of Pulumi's loses a key or etcd's data. They run on one machine, in this file's order."""

import os
import signal
from contextlib import suppress

import pytest

from keelson_sandbox.aws.identity import ACCOUNT_ID
from pulumi_keelson.protocol import layout
from pulumi_keelson.render.policies import KEPT_KEYS
from tests.cluster.rehearsal import eventually
from tests.cluster.test_3_changes import plugins_of
from tests.sandbox.aws_rig import allow, document

pytestmark = [pytest.mark.machines, pytest.mark.long]

CA_KEY, CA = "**:PrivateKey::*-kubernetes-ca", "**:SelfSignedCert::*-etcd-ca"
SIGNER, SECRETS = "**:PrivateKey::*-service-account", "**:PrivateKey::*-secrets"
VOLUME, GUARDS = "**:Volume::**", "**Guard::**"
WAY_OUT = "run `keelson state repair`"


def flagged(flag, *patterns):
    return [word for pattern in patterns for word in (flag, pattern)]


def irreplaceable(cluster):
    """Return the keys in both buckets, the member's entry, and the volumes that are attached."""
    s3, outputs = cluster.aws("s3"), cluster.outputs()
    places = [(outputs["bucket"], key) for key in (*layout.FIRST_KEYS, "config/etcd/main/master-0.json")]
    places += [(outputs["bucket"], "config/cluster.json"), (outputs["backupBucket"], KEPT_KEYS)]
    held = {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for bucket, key in places}
    return held, {volume["VolumeId"] for volume in etcd_volumes(cluster) if volume["Attachments"]}


def etcd_volumes(cluster):
    return cluster.aws("ec2").describe_volumes(Filters=[{"Name": "tag-key", "Values": ["keelson:etcd"]}])[
        "Volumes"
    ]


def refused(cluster, *arguments):
    done = cluster.pulumi("up", "--yes", *arguments, check=False, seconds=600)
    assert done.returncode, done.stdout
    return " ".join((done.stdout + done.stderr).split())


@pytest.fixture
def cluster(running):
    """Give the cluster, and check afterwards that it has lost nothing and is in line with its config."""
    cluster = running("single", security={"encryptSecrets": True})
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=a=b")
    before, machines = irreplaceable(cluster), cluster.machines()
    yield cluster
    assert (irreplaceable(cluster), cluster.machines(), len(etcd_volumes(cluster))) == (before, machines, 1)
    cluster.assert_settled()
    cluster.kubectl("delete", "secret", "kept")


def repair(cluster, before):
    assert irreplaceable(cluster) == before
    assert "The state is repaired" in cluster.run("keelson", "state", "repair", "--yes").stdout
    assert "no key or volume" in cluster.run("keelson", "state", "repair").stdout
    cluster.up()


def test_replace_is_refused_in_the_preview(cluster):
    for pattern in (CA_KEY, CA, SIGNER, SECRETS, VOLUME):
        said = refused(cluster, "--replace", pattern)
        assert (WAY_OUT in said, "Updating (" in said) == (True, False), said


def test_replace_without_a_preview_and_with_the_guards(cluster):
    before = irreplaceable(cluster)
    everything = flagged("--replace", CA_KEY, CA, SIGNER, SECRETS, VOLUME, GUARDS)
    assert WAY_OUT in refused(cluster, "--skip-preview", "--continue-on-error", *everything)
    repair(cluster, before)


def test_target_replace_of_keys(cluster):
    before = irreplaceable(cluster)
    cluster.pulumi("up", "--yes", *flagged("--target-replace", CA_KEY, CA, SIGNER, SECRETS))
    cluster.pulumi("up", "--yes", "--target", "**:BucketObjectv2::*keys*", check=False)
    assert WAY_OUT in refused(cluster)
    repair(cluster, before)


def test_target_replace_of_the_volume(cluster):
    before = irreplaceable(cluster)
    with cluster.log.open("w") as log:
        command = ("pulumi", "up", "--yes", "--skip-preview", "--target-replace", VOLUME)
        up = cluster.spawn(*command, "--non-interactive", stdout=log, stderr=log, start_new_session=True)
    # EC2 refuses to delete a volume that is attached, and the provider would keep trying for ten minutes.
    eventually("Pulumi to turn to the old volume", lambda: "deleting original" in cluster.log.read_text())
    for process in plugins_of(up):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    up.wait()
    cluster.pulumi("cancel", "--yes")
    assert WAY_OUT in refused(cluster)
    repair(cluster, before)


def test_refresh(cluster):
    cluster.aws("s3").delete_object(Bucket=cluster.outputs()["bucket"], Key=layout.FIRST_KEYS[0])
    cluster.pulumi("up", "--yes", "--refresh")


def deleted_policy(cluster):
    """Return an ARN that can't be attached. If a reply is lost, the SDK's second try is refused."""
    iam, arn = cluster.aws("iam"), f"arn:aws:iam::{ACCOUNT_ID}:policy/deleted"
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_policy(PolicyName="deleted", PolicyDocument=document(allow("s3:GetObject")))
    with suppress(iam.exceptions.NoSuchEntityException):
        iam.delete_policy(PolicyArn=arn)
    return arn


def test_a_dropped_master_outlasts_an_update_whose_rolls_did_not_run(running):
    cluster = running("ha", masters={"count": 3})
    before, volumes, settings = cluster.machines(), len(etcd_volumes(cluster)), cluster.settings
    cluster.configure(masters={"generation": 99})
    assert "with no --target" in refused(cluster, "--skip-preview", "--target", "**:NodeRoll::**")
    cluster.settings = settings
    cluster.configure(masters={"count": 1, "iamPolicies": [deleted_policy(cluster)]})
    # Some versions of Pulumi stop by themselves before they delete. tests/operations/test_flags.py goes on.
    refused(cluster, "--skip-preview", "--continue-on-error")
    refused(cluster, "--skip-preview", *flagged("--target", "**:DeletionGuard::**", "**:Group::*-master-2"))
    assert (cluster.machines(), len(etcd_volumes(cluster))) == (before, volumes)
    cluster.settings = settings
    cluster.up()
    cluster.assert_etcd("main", "master-0", "master-1", "master-2")
    cluster.assert_settled()
    cluster.pulumi("destroy", "--yes", seconds=1800)
    assert (cluster.machines(), etcd_volumes(cluster)) == ({}, [])
    cluster.stop()
    cluster.configure(masters={"count": 1})  # so that no later drill takes it for a running cluster
