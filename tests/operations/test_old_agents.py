"""An agent stays in the bucket while a machine or a launch template needs it."""

from types import SimpleNamespace

import pytest

from pulumi_keelson.operations.old_agents import delete_unused_agents
from pulumi_keelson.protocol import layout, machine_files
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.status import Status
from tests.agent.fakes import S3


def files(agent):
    return {machine_files.AGENT_CHECKSUM: f"{agent}  {machine_files.AGENT}\n"}


@pytest.mark.parametrize(
    ("launched", "statuses", "kept"),
    [
        ("c", [Status(files=files("c"))], "c"),
        ("bc", [Status(files=files("c"))], "bc"),
        ("c", [Status(files=files("a"))], "ac"),
        ("c", [None], "abc"),
        ("c", [Status(protocol=1)], "abc"),
        ("c", [Status(files=files("c"), is_changing=True)], "abc"),
    ],
)
def test_only_an_agent_that_nothing_needs_is_deleted(launched, statuses, kept):
    bucket = Bucket(S3(), "bucket")
    for name in ("a.pyz", "b.pyz", "c.pyz", "software/sha256/d"):
        bucket.write(layout.AGENT + name, "")
    fleet = SimpleNamespace(
        versions_in_use=lambda: [(agent, 1) for agent in launched],
        launched_by=lambda agent, _version: ("", files(agent)),
        machines=lambda: statuses,
    )
    delete_unused_agents(
        SimpleNamespace(bucket=bucket, fleet=fleet, agents=SimpleNamespace(status=lambda one: one))
    )
    assert bucket.names(layout.AGENT) == [*(f"{agent}.pyz" for agent in kept), "software/sha256/d"]
