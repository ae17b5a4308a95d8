"""Counts the requests that boot, upkeep, a health wait and a roll make, on simulated nodes."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import click

from pulumi_keelson.cli.table import table

from . import room
from .figures import Figure, say
from .simulated_agents import Agents
from .simulated_cluster import SimulatedCluster

SIZES = (10, 100, 1000)
BOOT_SECONDS = 60
SERVICES = ("EC2", "Auto Scaling", "S3", "Kubernetes")
# What AWS documents for a second: the refill of EC2's bucket for reads, and S3's writes under one prefix.
RATES = {"EC2": 20, "S3": 3500}


@dataclass(frozen=True)
class Count:
    totals: Counter[str]
    per_second: dict[str, float]  # at the most, where the simulation keeps time

    @classmethod
    def of(cls, requests: Counter[tuple[str, int]], *, timed: bool = True) -> "Count":
        totals: Counter[str] = Counter()
        peaks: dict[str, float] = {}
        for (service, _), count in requests.items():
            totals[service] += count
            peaks[service] = max(peaks.get(service, 0), count)
        return cls(totals, peaks if timed else {})


def counts_at(nodes: int, boot_seconds: int = BOOT_SECONDS) -> dict[str, Count]:
    agents = Agents(nodes)
    agents.boot_all()
    found = {"boot": Count.of(agents.cluster.meter.take(), timed=False)}
    hourly = agents.upkeep_per_hour()
    found["an hour's upkeep"] = Count(hourly, {service: count / 3600 for service, count in hourly.items()})
    layouts = {"one group": {"all": nodes}, "groups of two": {f"g{n}": 2 for n in range(nodes // 2)}}
    for name, sizes in layouts.items():
        cluster = SimulatedCluster(sizes, boot_seconds)
        cluster.wait_for_health()
        found[f"health wait, {name}"] = Count.of(cluster.meter.take())
        cluster.roll()
        found[f"roll, {name}"] = Count.of(cluster.meter.take())
    return found


def growth(counted: dict[int, dict[str, Count]]) -> list[Figure]:
    return [
        Figure(
            f"{what}, {nodes:,} nodes",
            count.totals.total(),
            f"{fewer} nodes",
            counted[fewer][what].totals.total(),
            "requests",
            nodes / fewer,
        )
        for fewer, nodes in pairwise(counted)
        for what, count in counted[nodes].items()
    ]


def rates(counted: dict[str, Count]) -> list[Figure]:
    peaks = {service: max(c.per_second.get(service, 0) for c in counted.values()) for service in RATES}
    return [
        Figure(f"{service}'s busiest second", peaks[service], "AWS's rate", rate, "requests", 1)
        for service, rate in RATES.items()
    ]


def measure() -> list[Figure]:
    counted = {}
    for nodes in SIZES:
        say(f"simulating {nodes} nodes")
        counted[nodes] = counts_at(nodes)
    rows = [
        (what, nodes, *(_cell(counted[nodes][what], service) for service in SERVICES))
        for what in counted[SIZES[0]]
        for nodes in SIZES
    ]
    click.echo(table(("REQUESTS (MOST IN A SECOND)", "NODES", *map(str.upper, SERVICES)), rows))
    click.echo(f"\n{room.report()}")
    return growth(counted) + rates(counted[SIZES[-1]])


def _cell(count: Count, service: str) -> str:
    peak = count.per_second.get(service)
    return f"{count.totals[service]:,}" + (f" ({round(peak, 1):,g})" if peak else "")
