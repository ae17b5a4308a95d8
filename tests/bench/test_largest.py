"""The largest cluster that Keelson promises, in simulated time."""

import pytest

from bench.counts import BOOT_SECONDS
from bench.simulated_cluster import SimulatedCluster
from pulumi_keelson.spec.checks.address_capacity import workers_that_fit
from tests.render.specs import spec_of


@pytest.mark.long
@pytest.mark.simulation
def test_a_thousand_workers_fit_and_roll():
    ranges = [f"100.{second}.0.0/16" for second in range(72, 76)]
    spec = spec_of(network={"additionalCidrs": ranges}, nodeGroups={"all": {"minSize": 1000, "maxSurge": 10}})
    cluster = SimulatedCluster({"all": 1000}, BOOT_SECONDS)
    cluster.wait_for_health()
    before, most, tick = set(cluster.aws.instances), [], cluster.tick
    cluster.tick = lambda: (tick(), most.append(cluster.aws.groups["all"].desired))
    cluster.roll()
    assert len(set(cluster.aws.instances) - before) == 1000
    assert 1000 < max(most) <= workers_that_fit(spec)
