"""Reports every field that no step of the import handled, with the most specific reason that is known."""

from .ledger import Field, Kind
from .manifest import BUILT_ROLES, Manifest

_UNKNOWN = "Keelson has no such setting"
_RESOURCES = " ".join(
    f"{component}.{key}"
    for component in ("kubeAPIServer", "kubeControllerManager", "kubeScheduler", "etcdClusters")
    for key in ("cpuRequest", "cpuLimit", "memoryRequest", "memoryLimit")
)
# Paths under spec, without list positions. A path stands for all that is under it.
_SAME = {
    "channel configBase configStore keyStore secretStore target": "serves kOps; Pulumi holds the state",
    "masterInternalName api.loadBalancer.useForInternalApi gossipConfig dnsControllerGossipConfig": (
        "nodes reach the API servers by their fixed addresses"
    ),
    "topology.masters topology.nodes": "the subnets' types decide network.topology",
    "etcdClusters.provider etcdClusters.version": "Keelson runs etcd itself",
    "subnets.name": "subnets go by their zones",
    "etcdClusters.etcdMembers.name": "members are numbered",
    "etcdClusters.enableEtcdTLS etcdClusters.enableTLSAuth": "etcd always uses mutual TLS",
    "iam.useServiceAccountExternalPermissions": "add-ons always have roles of their own",
    "serviceAccountIssuerDiscovery.discoveryStore": "Keelson publishes the issuer in a bucket of its own",
}
_LEFT = {
    _RESOURCES: "the control plane's requests and limits are fixed; size its machines instead",
    "subnets.ipv6CIDR": "the cluster has IPv4 only",
    "subnets.egress subnets.additionalRoutes subnets.publicIP": (
        "new subnets get Keelson's own routes and NAT gateways; for others, use existing subnets"
    ),
    "nonMasqueradeCIDR": "network.podCidr and network.serviceCidr are set on their own",
    "networking": "the plugin is installed with Keelson's own settings",
    "api.loadBalancer": "Keelson configures the load balancer; api.allowedCidrs says who may reach it",
    "authentication": "people log in by OIDC (access.oidc) or with `keelson kubeconfig`",
    "authorization": "RBAC is always on; workloads that relied on AlwaysAllow need roles",
    "encryptionConfig": "Secrets are encrypted in etcd unless security.encryptSecrets is false",
    "iam.legacy": "roles have only the rights that Keelson needs, and those that you add",
    "iam.profile securityGroupOverride": "Keelson makes its own; add iamPolicies or securityGroups",
    "externalPolicies additionalPolicies fileAssets hooks rollingUpdate": "applies to no group of this stack",
    "rollingUpdate.drainAndTerminate": "`pulumi up` always drains and replaces the machines that changed",
    "etcdClusters": "Keelson runs etcd itself, without etcd-manager; `backups` covers both clusters",
    "etcdClusters.etcdMembers": "etcd's volumes are always encrypted",
    "containerRuntime containerd docker": "has no like in containerdVersion, containerd or registries",
    "kubeDNS": "has no like in coreDns",
    "kubeProxy": "kube-proxy always runs, with nftables; see kubeProxy.config",
    "kubelet masterKubelet": "is not a field of KubeletConfiguration that a stack can set",
    "kubelet.taints kubelet.nodeLabels": "applies to no group, or a group sets its own",
    "kubeAPIServer kubeControllerManager kubeScheduler": "is not a flag of a release that Keelson builds",
    "cloudControllerManager cloudConfig clusterAutoscaler metricsServer autoscale autoscalePriority": (
        "has no like in addons; see if extraArgs will do"
    ),
    "addons awsLoadBalancerController certManager externalDns karpenter nodeProblemDetector "
    "podIdentityWebhook snapshotController": "is not one of Keelson's add-ons; install it yourself",
    "nodeTerminationHandler": "each node drains itself on an interruption notice or a scale-in",
    "instanceMetadata": "machines require IMDSv2 with a hop limit of 1; pods use iam.serviceAccounts",
    "rootVolumeEncryption": "volumes are always encrypted",
    "volumes volumeMounts": "has no like in a group's volumes",
    "externalLoadBalancers": "attach the groups yourself, or use a Service of type LoadBalancer",
    "maxPrice mixedInstancesPolicy": "only node groups take spot instances, by a list of types and a share",
    "mixedInstancesPolicy.spotInstancePools mixedInstancesPolicy.spotAllocationStrategy "
    "mixedInstancesPolicy.onDemandAllocationStrategy": "only spot.allocationStrategy can be chosen",
    "warmPool": "groups have no warm pool",
}
_REASONS = {
    ("spec", *path.split(".")): (kind, reason)
    for kind, reasons in ((Kind.SAME, _SAME), (Kind.LEFT, _LEFT))
    for paths, reason in reasons.items()
    for path in paths.split()
} | {("metadata",): (Kind.SAME, "is kOps's own bookkeeping")}
# What `kops create cluster` writes by itself, where it changes nothing here.
_BOILERPLATE = {
    ("spec", "containerRuntime"): ("containerd",),
    ("spec", "etcdClusters", "cpuRequest"): ("200m", "100m"),
    ("spec", "etcdClusters", "memoryRequest"): ("100Mi",),
    ("spec", "iam", "legacy"): (False,),
    ("spec", "networking", "cilium", "enableNodePort"): (True, False),
    ("spec", "nodeTerminationHandler", "enabled"): (False,),
}
# Elsewhere an empty map switches something on, as in `alwaysAllow: {}`.
_EMPTY_AS_UNSET = [("spec", key) for key in ("iam", "kubelet", "topology", "authorization", "cloudConfig")]
_PARENTS_OF_REASONS = {path[:depth] for path in (*_REASONS, *_BOILERPLATE) for depth in range(1, len(path))}


def _list_unaccounted(field: Field) -> None:
    if field.location in field.ledger.fully_used:
        return
    keys = tuple(step for step in field.location[1:] if isinstance(step, str))
    children = list(field.children())
    if field.location in field.ledger.used or (children and keys in _PARENTS_OF_REASONS):
        for child in children:
            _list_unaccounted(child)
    elif field.value in (None, "", []) or (field.value == {} and keys in _EMPTY_AS_UNSET):
        field.note("is empty", Kind.SAME)
    elif field.value in _BOILERPLATE.get(keys, ()):
        field.note("is kOps's default", Kind.SAME)
    else:
        known = (_REASONS.get(keys[:depth]) for depth in range(len(keys), 0, -1))
        kind, reason = next(filter(None, known), (Kind.LEFT, _UNKNOWN))
        field.note(reason, kind)


def list_leftovers(manifest: Manifest) -> None:
    for group in manifest.groups:
        if group.role not in (*BUILT_ROLES, "Bastion"):
            group.document.omit("the scheduler and the controller manager run on the masters")
    for document in manifest.documents:
        if document.location not in manifest.ledger.used:
            document.omit("is no part of a stack; apply Kubernetes objects to the new cluster yourself")
        _list_unaccounted(document)
