"""One operator at a time, on a virtual clock."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations.connection import ClusterConnection
from pulumi_keelson.operations.fleet import Size
from pulumi_keelson.protocol import layout, lease
from tests.agent.fakes import S3, aws_error, instance
from tests.render.specs import NAMES


@pytest.fixture
def operators():
    """Two connections to one bucket. EC2 and Auto Scaling take no calls."""
    s3 = S3()
    aws = SimpleNamespace(client=lambda service: s3 if service == "s3" else None)
    return [ClusterConnection(aws, NAMES, print) for _ in range(2)]


def test_a_second_operator_waits_one_period_and_names_a_live_holder(operators, clock):
    first, second = operators
    with first.lease.hold("a restore"):
        clock.on_sleep = first.lease.renew
        with (
            pytest.raises(
                lease.LeaseRefused, match=r"Another operator .*: a restore, run by .* as process \d+"
            ),
            second.lease.hold("a roll"),
        ):
            pytest.fail("two operators held the lease")
        assert lease.PERIOD_SECONDS < clock.now < lease.PERIOD_SECONDS + 3
        first.bucket.write("still/allowed", 1)


def test_a_lease_that_is_released_meanwhile_is_taken_at_once(operators, clock):
    first, second = operators
    with ExitStack() as held:
        held.enter_context(first.lease.hold("a restore"))
        clock.on_sleep = held.close
        with second.lease.hold("a roll"):
            assert clock.now == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda late: late.bucket.write("key", 1),
        lambda late: late.bucket.swap("key", 1, None),
        lambda late: late.bucket.delete("key"),
        lambda late: late.fleet.terminate(instance(1)),
        lambda late: late.fleet.resize("web", Size(0, 0, 0)),
    ],
)
def test_a_silent_holder_is_outlasted_and_changes_nothing_when_it_wakes(operators, clock, change):
    first, second = operators
    with ExitStack() as held:
        held.enter_context(first.lease.hold("a restore"))
        with second.lease.hold("a roll"):
            assert clock.now > lease.PERIOD_SECONDS
            with pytest.raises(lease.LeaseRefused, match="lost its lease"):
                change(first)
            held.close()
            assert second.bucket.read(layout.LEASE)["holder"].startswith("a roll")


def test_a_holder_whose_computer_slept_notices_although_its_monotonic_clock_stood_still(operators, clock):
    first, second = operators
    with first.lease.hold("a restore"), second.lease.hold("a roll"):
        clock.monotonic = lambda: 0
        with pytest.raises(lease.LeaseRefused, match="lost its lease"):
            first.lease.check()


def test_a_holder_that_was_only_slow_goes_on(operators, clock):
    with operators[0].lease.hold("a roll"):
        clock.sleep(10 * lease.PERIOD_SECONDS)
        operators[0].bucket.write("key", 1)
        assert operators[0].bucket.read(layout.LEASE)["renewals"] == 1


def test_the_rolls_of_one_update_share_the_lease_until_the_last_ends(operators):
    first = operators[0]
    with first.lease.hold("a roll"):
        with first.lease.hold("a roll"):
            pass
        assert first.bucket.read(layout.LEASE)["holder"]
    assert first.bucket.read(layout.LEASE)["holder"] is None


def test_a_write_whose_reply_is_lost_still_takes_the_lease(operators, clock):
    s3 = operators[0].bucket.client
    put = s3.put_object

    def put_and_try_again(**request):
        put(**request)
        raise aws_error("PreconditionFailed")

    s3.put_object = put_and_try_again
    with operators[0].lease.hold("a roll"):
        assert clock.now == 0


def test_taking_the_lease_withdraws_only_what_an_earlier_holder_asked(operators):
    bucket = operators[0].bucket
    for key, request_id in [
        (layout.inbox("i-1") + "leased-a", "leased-a"),
        (layout.inbox("i-1") + "b", "b"),
        (layout.request("i-2"), "leased-c"),
        (layout.request("i-3"), "d"),
    ]:
        bucket.write(key, {"id": request_id})
    with operators[0].lease.hold("a roll"):
        assert bucket.names(layout.REQUESTS) == ["i-1/b", "i-3.json"]
