"""Lets the masters take turns at a duty. A lease is never renewed, so nobody waits for a dead holder."""

from datetime import UTC, datetime

from .. import kube

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


def try_acquire(name: str, holder: str, seconds: float) -> bool:
    """Take the lease unless a master took it in the last `seconds`. Of several that try at once, one wins."""
    api, now = kube.as_master(), datetime.now(UTC)
    spec = {"holderIdentity": holder, "renewTime": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"}
    lease = api.send("GET", f"{LEASES}/{name}", tolerate=(404,))
    if lease is None:
        return bool(api.send("POST", LEASES, {"metadata": {"name": name}, "spec": spec}, tolerate=(409,)))
    if abs((now - datetime.fromisoformat(lease["spec"]["renewTime"])).total_seconds()) < seconds:
        return False
    claim = {"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}
    return bool(api.send("PATCH", f"{LEASES}/{name}", claim, tolerate=(404, 409)))
