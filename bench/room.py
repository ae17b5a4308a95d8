"""Finds the largest node group for which `keelson check` finds enough addresses."""

from bisect import bisect_left
from typing import Any

from pulumi_keelson.cli.table import table
from pulumi_keelson.spec.findings import ConfigError
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.models.fields import MAX_GROUP_SIZE

from .simulated_cluster import NAMES, VERSION

CASES: dict[str, dict[str, Any]] = {
    "vpc": {},
    "vpc, maxPods 30": {"keelson:kubelet": {"maxPods": 30}},
    "vpc, 6 zones": {"aws:region": "us-east-1", "keelson:network": {"zones": 6}},
    **{plugin: {"keelson:network": {"plugin": plugin}} for plugin in ("cilium", "calico", "none")},
}


def largest(settings: dict[str, Any]) -> int:
    base = {"aws:region": NAMES.region, "keelson:kubernetesVersion": VERSION, "keelson:masters": {"count": 3}}

    def is_too_large(size: int) -> bool:
        group = {"keelson:nodeGroups": {"workers": {"minSize": size}}}
        try:
            load_config(base | settings | group, NAMES.cluster)
        except ConfigError:
            if size == 0:
                raise
            return True
        return False

    return bisect_left(range(MAX_GROUP_SIZE + 1), True, key=is_too_large) - 1


def report() -> str:
    return table(("NETWORK", "WORKERS"), [(name, f"{largest(case):,}") for name, case in CASES.items()])
