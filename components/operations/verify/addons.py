"""The checks of the add-ons and of the roles for service accounts."""

from collections.abc import Callable
from functools import partial

from botocore.exceptions import ClientError

from ...manifests import autoscaler, catalog, cloud_controller, ebs_csi, identity, metrics_server
from ...manifests.objects import NAMESPACE
from ...protocol.kube_api import ApiFailure
from ...spec.models.cluster import ClusterSpec
from ..connection import ClusterConnection
from .probes import NAMESPACES, PULL_FAILURES, Probe, Workspace, until_none, why_waiting
from .results import Result, Verdict, judged

READY_SECONDS, VOLUME_SECONDS, BALANCER_SECONDS, METRICS_SECONDS = 120, 240, 420, 90
INTERNAL = {"service.beta.kubernetes.io/aws-load-balancer-internal": "true"}


def checks(space: Workspace, spec: ClusterSpec, probes: list[Probe]) -> dict[str, Callable[[], Result]]:
    """Return a check for each add-on that is on. It first waits for the add-on's own pods."""
    tries = {
        ebs_csi.CONTROLLER: ("a volume", _volume),
        cloud_controller.NAME: ("a load balancer", _load_balancer),
        metrics_server.NAME: ("metrics", _metrics),
        autoscaler.NAME: (
            "the autoscaler's pods",
            lambda *_: Result(Verdict.PASSED, "ready; no group was resized"),
        ),
    }

    def check(app: str) -> Result:
        return unready(space, app) or tries[app][1](space, probes)

    return {
        tries[addon.account][0]: partial(check, addon.account)
        for addon in catalog.addons(spec)
        if addon.account in tries
    }


def roles(space: Workspace, spec: ClusterSpec, connection: ClusterConnection) -> Result | None:
    """Exchange a token of each service account for its role, as a pod's SDK does. None if none has one."""
    accounts = [(NAMESPACE, addon.account) for addon in catalog.addons(spec) if addon.statements]
    accounts += [(one.namespace, one.name or key) for key, one in spec.iam.service_accounts.items()]
    request = {"spec": {"audiences": [identity.AUDIENCE], "expirationSeconds": 600}}
    faults, absent = [], []
    for namespace, name in accounts:
        path = f"{NAMESPACES}/{namespace}/serviceaccounts/{name}/token"
        if not (granted := space.api.send("POST", path, request, tolerate=(404,))):
            absent.append(f"{namespace}/{name}")
            continue
        try:
            connection.aws.client("sts").assume_role_with_web_identity(
                RoleArn=identity.role_arn(connection.names, namespace, name),
                RoleSessionName="keelson-verify",
                WebIdentityToken=granted["status"]["token"],
                DurationSeconds=900,
            )
        except ClientError as error:
            faults.append(f"{namespace}/{name}: {error}")
    if absent and not faults:
        return Result(Verdict.NOT_TRIED, f"there is no service account {', '.join(absent)}")
    return judged(faults, f"STS took the tokens of {len(accounts)} service accounts") if accounts else None


def unready(space: Workspace, app: str) -> Result | None:
    """Return why an add-on can't be tried, or None if one of its pods is ready."""
    reasons: list[str | None] = []

    def problem() -> str | None:
        pods = space.api.items(f"{NAMESPACES}/{NAMESPACE}/pods", f"labelSelector=k8s-app={app}")
        reasons[:] = list(map(why_waiting, pods)) or ["it has no pod"]
        return None if None in reasons or set(reasons) <= set(PULL_FAILURES) else reasons[0]

    if found := until_none(problem, READY_SECONDS):
        return Result(Verdict.FAILED, f"{app} was not ready within {READY_SECONDS} s: {found}")
    return None if None in reasons else Result(Verdict.NOT_TRIED, f"the nodes can't pull the images of {app}")


def _volume(space: Workspace, probes: list[Probe]) -> Result:
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "gp3",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    space.create("persistentvolumeclaims", {"metadata": {"name": "data"}, "spec": claim})
    space.start_pod("volume", probes[-1].node, {"persistentVolumeClaim": {"claimName": "data"}})
    if found := until_none(lambda: why_waiting(space.read("pods", "volume")), VOLUME_SECONDS):
        return Result(
            Verdict.FAILED,
            f"no pod could write to one within {VOLUME_SECONDS} s: {_events(space, 'data') or found}",
        )
    return Result(Verdict.PASSED, "made, attached and written to")


def _load_balancer(space: Workspace, probes: list[Probe]) -> Result:
    space.start_service("balanced", "LoadBalancer", INTERNAL)

    def problem() -> str | None:
        entries = space.read("services", "balanced")["status"]["loadBalancer"].get("ingress")
        if not entries:
            return _events(space, "balanced") or "none was made"
        return (
            None
            if space.fetch(probes[0], entries[0]["hostname"])
            else f"{entries[0]['hostname']} doesn't answer"
        )

    if found := until_none(problem, BALANCER_SECONDS):
        return Result(Verdict.FAILED, f"after {BALANCER_SECONDS} s: {found}")
    return Result(Verdict.PASSED, "an internal one was made, and reached a pod")


def _metrics(space: Workspace, probes: list[Probe]) -> Result:
    def problem() -> str | None:
        try:
            listed = space.api.send(
                "GET", f"/apis/{metrics_server.GROUP}/{metrics_server.VERSION}/nodes", seconds=0
            )
        except ApiFailure as failure:
            return str(failure)
        lacking = set(map(str, probes)) - {node["metadata"]["name"] for node in listed["items"]}
        return f"there are none of {', '.join(sorted(lacking))}" if lacking else None

    return judged(list(filter(None, [until_none(problem, METRICS_SECONDS)])), f"of {len(probes)} nodes")


def _events(space: Workspace, name: str) -> str | None:
    """Return the last warning about an object."""
    found = space.api.items(f"{space.path}/events", f"fieldSelector=involvedObject.name={name},type=Warning")
    return found[-1]["message"] if found else None
