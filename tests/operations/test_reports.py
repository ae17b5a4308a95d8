"""What a machine writes about itself may be anything."""

import pytest

from pulumi_keelson.operations.agents import Agents
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.bucket import MAX_BYTES, Bucket
from tests.agent.fakes import S3, instance


def status_from(content):
    bucket, machine = Bucket(S3(), "bucket"), instance(1)
    bucket.write(layout.group_config(machine.group), {"roleId": "AROA"})
    bucket.client.put_object("bucket", layout.report("AROA", machine.id, "status"), content)
    return Agents(bucket).status(machine)


@pytest.mark.parametrize(
    "content",
    [
        *(b"{", b"[1]", b"\xff", b'{"step": "a"}', b'{"phase": "booting", "failure": {"message": 1}}'),
        *(b'{"phase": "ready", "protocol": "2"}', b'{"phase": "ready", "cannot work": [1]}'),
        b'{"phase": "booting", "step": "a", "failure": {"message": "", "log": [], "hopeless": false}}',
        pytest.param(b"[" * 100_000, id="deep"),
        pytest.param(b'{"phase": "ready"}' + b" " * MAX_BYTES, id="huge"),
    ],
)
def test_nonsense_counts_as_no_report(content):
    assert status_from(content) is None


def test_a_failure_is_read():
    failing = (
        b'{"phase": "booting", "step": "a", "failure": {"message": "b", "log": ["c"], "hopeless": false}}'
    )
    assert status_from(failing).failure.log == ["c"]
