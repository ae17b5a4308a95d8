"""The check that a NetworkPolicy has an effect."""

from ...manifests import network_policy
from ...spec.models.cluster import ClusterSpec
from ..outgrowing import enforces_policies, unenforced
from .addons import unready
from .probes import PORT, Probe, Workspace, until_none
from .results import Result, Verdict

API = "/apis/networking.k8s.io/v1"
ENFORCE_SECONDS = 30


def enforcement(space: Workspace, spec: ClusterSpec, probes: list[Probe]) -> Result | None:
    """Close the namespace to all traffic, and see that it stops. None if the cluster has no use for that."""
    count, has_engine = len(space.api.items(f"{API}/networkpolicies")), spec.addons.network_policy.enabled
    if not (count or has_engine):
        return None
    if has_engine and (waiting := unready(space, network_policy.NAME)):
        return Result(Verdict.FAILED, f"{count} are not enforced: {waiting.text}") if count else waiting
    if len(probes) < 2:  # a pod can always reach itself
        if not (second := space.start_probe("second", probes[0].node)):
            return Result(Verdict.NOT_TRIED, "a second pod did not start")
        probes = [*probes, second]
    source, target = probes[0], f"{probes[-1].address}:{PORT}"
    if not space.fetch(source, target):
        return Result(Verdict.NOT_TRIED, "the pods can't reach each other even without one")
    closed = {"metadata": {"name": "closed"}, "spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}
    space.api.send("POST", f"{API}/namespaces/{space.name}/networkpolicies", closed, tolerate=(409,))
    if not until_none(lambda: "open" if space.fetch(source, target) else None, ENFORCE_SECONDS):
        return Result(Verdict.PASSED, "one that admits nothing stopped a connection")
    advice = "" if enforces_policies(spec) else f". {unenforced(count)}"
    return Result(Verdict.FAILED, f"one that admits nothing had no effect within {ENFORCE_SECONDS} s{advice}")
