"""The dynamic providers that are pickled into a release's state still load, and work with its inputs.

Pulumi diffs a stored resource against the new program's, and deletes it with the stored provider alone.
"""

import base64
import json
import pickle
import sys

import pytest

from tests.sandbox.aws_rig import OPERATOR, REGION, serving_the_sdk, tagged
from tests.upgrade import engine, state
from tests.upgrade.releases import RELEASES, recording

BUCKET = "keelson:index:Cluster$keelson:index:Store$aws:s3/bucket:Bucket::cluster-store"
ROLLS = ("ControlPlaneRoll", "NodeRoll")


@pytest.fixture(scope="module")
def aws():
    with serving_the_sdk() as served, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "tracebacklimit", 1000, raising=False)  # a provider that fails lowers it
        yield served


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


def in_emulator(resources, aws):
    """The guard signs in on a thread that may outlive the test, so the inputs name the endpoint."""
    access = {"accessKey": OPERATOR[0], "secretKey": OPERATOR[1], "endpoints": [{"sts": aws.url}]}
    return {
        kind: inputs | {"access": inputs.get("access", {}) | access} for kind, inputs in resources.items()
    }


@pytest.fixture(scope="module")
def stored(release, aws):
    """The release's inputs by kind of resource, in an account that has its bucket and no machines."""
    resources = json.loads((recording(release) / "providers.json").read_text())
    recorded = state.recorded(release, state.PROVIDERS_STACK)
    s3, bucket = aws.client("s3"), recorded["resources"][BUCKET]["inputs"]["bucket"]
    if bucket not in [found["Name"] for found in s3.list_buckets()["Buckets"]]:
        s3.create_bucket(Bucket=bucket, CreateBucketConfiguration={"LocationConstraint": REGION})
    s3.put_object(Bucket=bucket, Key="state/completed.json", Body=json.dumps(resources["Guard"]["facts"]))
    return in_emulator(resources, aws)


@pytest.fixture(scope="module")
def present(release, aws):
    (stack,) = (
        s for s in engine.stacks_in(recording(release) / "projects") if str(s) == state.PROVIDERS_STACK
    )
    return in_emulator(state.dynamic_inputs(state.upgraded(release, stack)), aws)


def provider_of(inputs):
    return pickle.loads(base64.b64decode(inputs["__provider"]))


def test_the_present_providers_accept_the_stored_inputs_and_replace_nothing(stored, present):
    for kind, old in stored.items():
        provider, new = provider_of(present[kind]), present[kind]
        assert [failure.reason for failure in provider.check(old, new).failures] == [], kind
        assert not provider.diff("id", old, new).replaces, kind


def test_the_guard_still_refuses_by_the_stored_facts(stored, present):
    wanted = present["Guard"] | {"facts": present["Guard"]["facts"] | {"kubernetesVersion": "1.33.4"}}
    failures = provider_of(wanted).check(stored["Guard"], wanted).failures
    assert [failure.reason.partition(":")[0] for failure in failures] == ["kubernetesVersion"]


def test_the_stored_providers_read_their_inputs_and_see_that_machines_are_missing(stored):
    changes = {kind: provider_of(old).diff("id", old, old).changes for kind, old in stored.items()}
    assert {kind for kind, changed in changes.items() if changed} == set(ROLLS)


def test_the_stored_providers_delete_and_clear_what_a_controller_left(stored, aws):
    owned = tagged("security-group", **{"kubernetes.io/cluster/prod": "owned"})
    aws.ec2.create_security_group(GroupName="k8s", Description="k8s", VpcId=aws.vpc, TagSpecifications=owned)
    for old in (stored | {"Leftovers": stored["Leftovers"] | {"vpcId": aws.vpc}}).values():
        provider_of(old).delete("id", old)
    left = aws.ec2.describe_security_groups(Filters=[{"Name": "vpc-id", "Values": [aws.vpc]}])
    assert [group["GroupName"] for group in left["SecurityGroups"]] == ["default"]
