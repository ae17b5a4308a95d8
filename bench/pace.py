"""Measures on simulated nodes how long a change takes in place, and with groups in parallel."""

from .counts import BOOT_SECONDS
from .figures import Figure
from .simulated_agents import Agents
from .simulated_cluster import SimulatedCluster

NODES, GROUP_SIZE = 100, 20


def seconds_to_roll(sizes: dict[str, int], *, in_place: bool = False, parallel_groups: int = 1) -> float:
    cluster = SimulatedCluster(sizes, BOOT_SECONDS, in_place=in_place)
    cluster.wait_for_health()
    started = cluster.meter.now
    cluster.roll(parallel_groups)
    return cluster.meter.now - started


def idle_requests(*, in_place: bool) -> float:
    agents = Agents(NODES, in_place=in_place)
    agents.boot_all()
    agents.cluster.meter.take()
    return agents.upkeep_per_hour().total() / NODES


def measure() -> list[Figure]:
    restarted, replaced = (seconds_to_roll({"all": NODES}, in_place=choice) for choice in (True, False))
    listening, polling = (idle_requests(in_place=choice) for choice in (True, False))
    three = seconds_to_roll(dict.fromkeys("abc", GROUP_SIZE), parallel_groups=3)
    return [
        Figure(f"restarting {NODES} simulated nodes", restarted, "replacing them", replaced, "s", 0.1),
        Figure("a node's idle hour, in place", listening, "without", polling, "requests", 1),
        Figure("three simulated groups at once", three, "one", seconds_to_roll({"a": GROUP_SIZE}), "s", 1.3),
    ]
