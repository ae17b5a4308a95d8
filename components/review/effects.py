"""What to say of a changed setting that rolls nothing. Whether it rolls is never decided here."""

from dataclasses import dataclass
from typing import Literal

from ..spec.loading.load import CERTIFICATE_KEY
from .settings import ABSENT, Change, Steps

Kind = Literal["refused", "roll", "machines", "inPlace", "later", "none"]


@dataclass(frozen=True)
class Effect:
    kind: Kind
    text: str


def _in_place(text: str) -> Effect:
    return Effect("inPlace", text)


def _later(text: str) -> Effect:
    return Effect("later", text)


AT_BOOT = Effect("none", "No running machine would boot differently for it.")
FIXED = Effect("none", "What is built stays as it is.")
UNKNOWN = _in_place("No machine is replaced for it.")
_TAGS = _in_place("AWS tags are updated.")
_IAM = _in_place("IAM roles and policies are updated.")
_SIZE = _in_place("The group is resized. Machines that it loses are drained first.")
_PACE = _later("Sets the pace of this group's rolls.")
_LAUNCH = _later("Applies to machines that are launched from now on.")
_COUNT = Effect("machines", "Sets which control-plane machines there are.")
_NAMES = _in_place("API servers renew their certificates, and the DNS record and kubeconfig follow.")
_LISTENER = _in_place("The load balancer's listeners are updated.")

# Under masters, apiServers, etcd.main, etcd.events and each node group.
_OF_MACHINES = {
    **dict.fromkeys(("machineType", "image", "cloudConfig", "generation", "nodeName", "kubelet"), AT_BOOT),
    **dict.fromkeys(("rootVolumeSize", "rootVolumeType", "rootVolumeIops", "rootVolumeThroughput"), AT_BOOT),
    **dict.fromkeys(("otherMachineTypes", "spot", "zones"), _LAUNCH),
    **dict.fromkeys(("count", "members", "placement", "enabled"), _COUNT),
    **dict.fromkeys(("iamPolicies", "iamStatements"), _IAM),
    **dict.fromkeys(("minSize", "maxSize"), _SIZE),
    **dict.fromkeys(("maxSurge", "maxUnavailable"), _PACE),
    "securityGroups": _in_place("The machines' interfaces get the new security groups."),
    "tags": _TAGS,
    "labels": _in_place("Running nodes are relabelled."),
    "taints": _in_place("Running nodes' taints are updated. A NoExecute taint evicts pods."),
    "volumeSize": _in_place("The members' volumes grow."),
}

# The longest match counts.
_OF_CLUSTER = {
    **dict.fromkeys(("region", "clusterName"), FIXED),
    **dict.fromkeys(("kubernetesVersion", "nodeName", "kubelet", "mirrors"), AT_BOOT),
    **dict.fromkeys(("kubeApiServer", "kubeControllerManager", "kubeScheduler"), AT_BOOT),
    **dict.fromkeys(("featureGates", "kubeProxy"), _in_place("kube-proxy's config is updated.")),
    **{f"network.{name}": FIXED for name in ("vpcId", "subnets", "cidr", "zones", "topology", "plugin")},
    **{f"network.{name}": FIXED for name in ("serviceCidr", "clusterDomain", "podCidr", "nodeCidrMaskSize")},
    "network.natGateways": _in_place("NAT gateways and routes change, which breaks outgoing connections."),
    "api.loadBalancer": _in_place("The load balancer is created, replaced or deleted."),
    **dict.fromkeys(("api.dns", "api.zone"), _in_place("The API's DNS record is updated.")),
    "api.publicName": _NAMES,
    "api.additionalNames": _in_place("API servers renew their certificates."),
    "api.allowedCidrs": _in_place("The firewall's rules for the API are updated."),
    **dict.fromkeys(("api.certificateArn", "api.requestCertificate"), _LISTENER),
    "api.certificate": _in_place("API servers load the new certificate."),
    "addons": _in_place("The add-on is installed or removed."),
    "tags": _TAGS,
    "iam.permissionsBoundary": _IAM,
    "iam.pullFromEcr": AT_BOOT,
    "iam.serviceAccounts": _IAM,
    "iam.publishIssuer": _in_place("IAM's trust in service accounts' tokens is updated."),
    "access.ssm": AT_BOOT,
    **dict.fromkeys(("access.sshKeyName", "access.sshPublicKeys", "access.oidc"), AT_BOOT),
    "access.sshCidrs": _in_place("The firewall's rules for SSH are updated."),
    "access.oidc.adminGroups": _in_place("The binding to cluster-admin is updated."),
    **dict.fromkeys(("security.encryptSecrets", "security.auditLog"), AT_BOOT),
    "security.kmsKeyArn": FIXED,
    "backups.intervalMinutes": _in_place("Machines pick up the new schedule."),
    "backups.keep": _in_place("Backups beyond this number are deleted."),
    "backups.keepAfterDestroy": _later("Decides whether a destroy deletes the backups."),
    "timeouts": _later("Sets how long Keelson waits."),
    "deletionProtection": _later("Decides whether a destroy is refused."),
    "replace": Effect("none", "It names no further machine."),
}


def classified(steps: Steps) -> Effect | None:
    if steps[0] in ("masters", "apiServers", "etcd", "nodeGroups"):
        return _OF_MACHINES.get(steps[2 if steps[0] in ("etcd", "nodeGroups") else 1])
    paths = (".".join(steps[:length]) for length in range(len(steps), 0, -1))
    return next((_OF_CLUSTER[path] for path in paths if path in _OF_CLUSTER), None)


def effect_of(change: Change) -> Effect:
    if change.steps[0] == "nodeGroups" and len(change.steps) == 2:
        is_new = change.old is ABSENT
        return Effect("machines", "The group is added." if is_new else "The group is drained and deleted.")
    if change.steps == ("replace",) and set(change.new) - set(change.old):
        return Effect("roll", "The machines with the new ids are replaced, if they still run.")
    return classified(change.steps) or UNKNOWN


def effect_of_opaque(key: str) -> Effect:
    if key == CERTIFICATE_KEY:
        return _in_place("API servers load the key, unless it was only encrypted anew.")
    return Effect("none", "It is not a setting of Keelson's. Only Pulumi's preview shows what it does.")
