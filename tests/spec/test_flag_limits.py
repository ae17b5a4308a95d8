"""Values of flags that the real programs refuse, beside the nearest that they take."""

import pytest

from tests.spec.support import findings, load

API, MANAGER, SCHEDULER = "kubeApiServer", "kubeControllerManager", "kubeScheduler"


@pytest.mark.parametrize(
    ("section", "flag", "refused", "taken"),
    [
        (API, "audit-log-truncate-max-batch-size", "102399", "102400"),
        (API, "audit-log-truncate-max-event-size", "0", "1"),
        (API, "coordinated-leadership-retry-period", "10s", "0s"),
        (API, "request-timeout", "1ms", "30s"),
        (MANAGER, "attach-detach-reconcile-sync-period", "999ms", "1s"),
        (MANAGER, "concurrent-service-endpoint-syncs", "51", "50"),
        (MANAGER, "horizontal-pod-autoscaler-sync-period", "0s", "1s"),
        (MANAGER, "legacy-service-account-token-clean-up-period", "0s", "24h"),
        (MANAGER, "mirroring-concurrent-service-endpoint-syncs", "51", "50"),
        (SCHEDULER, "kube-api-burst", "0", "1"),
        (SCHEDULER, "log-flush-frequency", "0s", "1s"),
    ],
)
def test_a_limit(section, flag, refused, taken):
    def paths(value):
        settings = {section: {"extraArgs": {flag: value}}, "security": {"auditLog": {"enabled": True}}}
        return [error.path for error in findings(load, settings | {"kubernetesVersion": "1.34.10"})[0]]

    assert (paths(refused), paths(taken)) == ([f"{section}.extraArgs.{flag}"], [])
