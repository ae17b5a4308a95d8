"""Drills that begin or end with another shape of cluster. In this order, each needs the fewest rebuilds."""

import pytest

from tests.cluster.rehearsal import replaced
from tests.cluster.test_3_changes import PLAIN
from tests.cluster.test_4_failures import lose_everything_and_restore
from tests.cluster.watch import PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]


def test_stacked_to_dedicated(running):
    cluster = running("ha", **PLAIN)
    with watched(cluster, "stacked to dedicated") as result:
        cluster.up_as_foretold(etcd={"main": {"placement": "dedicated", "members": 3}})
    result.assert_unharmed(PLANNED_SECONDS)
    cluster.assert_etcd("main", "etcd-main-0", "etcd-main-1", "etcd-main-2")
    assert "127.0.0.1" not in cluster.api_server_flags("master-0")["etcd-servers"]


def test_single_master_wiped(running):
    cluster = running("ha", **PLAIN | {"masters": {"count": 1}})
    lose_everything_and_restore(cluster, "a single master's volume wiped", ["master-0"])


def test_etcd_1_3_5_3(running):
    cluster = running("ha", **PLAIN | {"masters": {"count": 1}})
    before = cluster.machines()
    with watched(cluster, "etcd 1 to 3 to 5 to 3") as result:
        for count in (3, 5, 3):
            cluster.up_as_foretold(masters={"count": count})
            cluster.assert_etcd("main", *(f"master-{index}" for index in range(count)))
    result.assert_unharmed(PLANNED_SECONDS)
    assert replaced(before, cluster.machines()) == set()
