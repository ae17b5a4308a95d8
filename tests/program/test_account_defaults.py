"""Settings of the account or of the provider that would otherwise stop a first `up`."""

import pytest

from tests.program.rig import build
from tests.sandbox.aws_rig import REGION, refused, serving, tagged


@pytest.fixture
def aws():
    with serving() as served:
        yield served


def test_machines_launch_where_the_account_puts_tags_in_the_metadata(aws):
    template = build().machines["master-0"].template
    tags, subnet = tagged("instance", **template["tagSpecifications"][0]["tags"]), aws.subnet()
    aws.ec2.modify_instance_metadata_defaults(InstanceMetadataTags="enabled")
    with refused("InvalidParameterValue", "is not a valid tag key"):
        aws.instance(subnet, TagSpecifications=tags)
    options = {"InstanceMetadataTags": template["metadataOptions"]["instanceMetadataTags"]}
    aws.instance(subnet, TagSpecifications=tags, MetadataOptions=options)


def test_s3_refuses_an_object_with_eleven_tags(aws):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="keys", CreateBucketConfiguration={"LocationConstraint": REGION})
    with refused("BadRequest"):
        s3.put_object(Bucket="keys", Key="a", Tagging="&".join(f"k{n}=v" for n in range(11)))


@pytest.mark.parametrize("count", [10, 11])
def test_objects_leave_out_the_providers_tags_if_they_are_too_many(count):
    program = build(**{"aws:defaultTags": {"tags": {f"k{n}": "v" for n in range(count)}}})
    assert {"overrideProvider" in found.inputs for found in program.all("BucketObjectv2")} == {count > 10}
