"""What `keelson diff` says of a rotation of keys."""

import pytest

from tests.review.support import run_diff, stack
from tests.review.test_in_place import review


@pytest.mark.parametrize(
    ("kind", "loses", "evicts"),
    [
        ("authorities", "Every kubeconfig", True),
        ("serviceAccountKey", "token outside", True),
        ("secretsKey", None, False),
    ],
)
def test_it_says_who_loses_access(tmp_path, kind, loses, evicts):
    text, found = review(tmp_path, {f"rotation.{kind}": 1}, {"masters.count": 3})
    kinds = [outage["of"] for outage in found["outages"]]
    assert (found["rolls"], kinds) == ([], ["access"] * bool(loses) + ["capacity"] * evicts)
    assert (loses or "Nobody loses access") in text


def test_a_single_master_means_an_outage(tmp_path):
    assert "the API is down" in review(tmp_path, {"rotation.secretsKey": 1}, {"masters.count": 1})[0]


def test_a_counter_can_not_go_down(tmp_path):
    done = run_diff(tmp_path, stack({"rotation.authorities": 2}), stack({}))
    assert done.exit_code == 1 and "a retired key stays retired" in done.stdout
