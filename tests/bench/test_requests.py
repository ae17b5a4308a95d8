"""The real agent and operations make requests that grow no faster than the nodes or the groups."""

from bench import counts
from bench.simulated_cluster import SimulatedCluster


def test_every_count_grows_at_most_linearly_and_keeps_within_awss_rates():
    counted = {nodes: counts.counts_at(nodes, boot_seconds=2) for nodes in (20, 200)}
    figures = counts.growth(counted) + counts.rates(counted[200])
    assert all(figure.value for figure in figures)
    assert [figure.cells() for figure in figures if not figure.is_met] == []


def test_a_roll_costs_no_more_for_each_node_once_lists_take_several_pages():
    def each(nodes):
        cluster = SimulatedCluster({"all": nodes}, boot_seconds=2)
        cluster.wait_for_health()
        cluster.meter.take()
        cluster.roll()
        return {name: total / nodes for name, total in counts.Count.of(cluster.meter.take()).totals.items()}

    few, many = each(100), each(1100)
    # The last wave's machines are checked once fewer, which a small group feels more.
    assert [service for service in counts.SERVICES if many[service] > 1.005 * few[service]] == []
