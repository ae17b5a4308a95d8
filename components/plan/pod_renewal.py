"""Decides which pods a rotation restarts, and how many of them at once.

A program may read the cluster's CA and its token only when it starts. So each pod that has them mounted is
evicted, if a controller will start another. A pod that would lose its work is left running.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

from ..protocol import layout

KEEP_RUNNING = f"{layout.DOMAIN}/keep-running"  # an annotation of a pod that rereads its credentials
ROOT_AUTHORITY = "kube-root-ca.crt"
RESTARTED_SHARE = 0.25


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    owner: str | None  # the uid of a controller that replaces it. A Job would count an eviction as a failure
    is_ready: bool
    is_leaving: bool
    is_outdated: bool  # it began with the former credentials, and isn't exempt

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_pod(pod: dict[str, Any], since: str, token_secrets: Set[tuple[str, str]]) -> Pod:
    """`since` is when the new credentials were everywhere, in the API's form of time, which sorts as text."""
    metadata, status = pod["metadata"], pod.get("status", {})
    owners = [one for one in metadata.get("ownerReferences", []) if one.get("controller")]
    is_exempt = KEEP_RUNNING in metadata.get("annotations", {}) or any(o["kind"] == "Node" for o in owners)
    has_begun = pod["spec"].get("nodeName") and status.get("phase") not in ("Succeeded", "Failed")
    return Pod(
        metadata["namespace"],
        metadata["name"],
        next((one["uid"] for one in owners if one["kind"] != "Job"), None),
        is_ready=any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", [])),
        is_leaving="deletionTimestamp" in metadata,
        is_outdated=bool(has_begun)
        and metadata["creationTimestamp"] <= since
        and not is_exempt
        and any(
            _has_credentials(v, metadata["namespace"], token_secrets) for v in pod["spec"].get("volumes", [])
        ),
    )


def _has_credentials(volume: dict[str, Any], namespace: str, token_secrets: Set[tuple[str, str]]) -> bool:
    sources = [volume, *(volume.get("projected", {}).get("sources") or [])]
    secrets = {
        (namespace, one["secret"].get("secretName") or one["secret"].get("name"))
        for one in sources
        if "secret" in one
    }
    return not secrets.isdisjoint(token_secrets) or any(
        "serviceAccountToken" in one or one.get("configMap", {}).get("name") == ROOT_AUTHORITY
        for one in sources
    )


def by_workload(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    found = defaultdict(list)
    for pod in pods:
        if pod.owner and not pod.is_leaving:
            found[pod.owner].append(pod)
    return found


def next_evictions(workloads: Mapping[str, list[Pod]], ready_at_first: Mapping[str, int]) -> list[Pod]:
    """Return each outdated pod that isn't ready, and of the others so many that three quarters stay ready."""
    found = []
    for owner, pods in workloads.items():
        usual, outdated = ready_at_first.get(owner, 0), [pod for pod in pods if pod.is_outdated]
        missing = max(0, usual - sum(pod.is_ready for pod in pods))
        spare = max(0, max(1, int(RESTARTED_SHARE * usual)) - missing)
        found += [pod for pod in outdated if not pod.is_ready] + [pod for pod in outdated if pod.is_ready][
            :spare
        ]
    return found
