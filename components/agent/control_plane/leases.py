"""Lets one master at a time do what any of them could. A turn is not kept, so none waits for the dead."""

from datetime import UTC, datetime

from .. import kube

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


def try_acquire(name: str, holder: str, seconds: float) -> bool:
    """True if no turn began in the last `seconds`. Of several rivals, one wins."""
    api, now = kube.as_master(), datetime.now(UTC)
    spec = {"holderIdentity": holder, "renewTime": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"}
    lease = api.send("GET", f"{LEASES}/{name}", tolerate=(404,))
    if lease is None:
        return bool(api.send("POST", LEASES, {"metadata": {"name": name}, "spec": spec}, tolerate=(409,)))
    if abs((now - datetime.fromisoformat(lease["spec"]["renewTime"])).total_seconds()) < seconds:
        return False
    claim = {"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}
    return bool(api.send("PATCH", f"{LEASES}/{name}", claim, tolerate=(404, 409)))
