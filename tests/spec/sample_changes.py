"""A change of every setting, on a stack that has every kind of machine.

A switch, a choice or a number with a default needs no entry here: the next value is tried.
"""

from datetime import UTC, datetime
from typing import Literal, NamedTuple, get_args, get_origin

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

A, B, C = "eu-west-1a", "eu-west-1b", "eu-west-1c"


class Change(NamedTuple):
    """`given` holds other settings, by path, that both sides have. None leaves a setting out."""

    old: object
    new: object
    given: dict = {}


def certificate(serial):
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "example")])
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    names = x509.SubjectAlternativeName(
        [x509.DNSName(f"*.shop.{zone}") for zone in ("example.com", "example.org")]
    )
    built = x509.CertificateBuilder(name, name, key.public_key(), serial, *dates).add_extension(names, False)
    return built.sign(key, None).public_bytes(Encoding.PEM).decode()


BASE = {
    "aws:region": "eu-west-1",
    "kubernetesVersion": "1.34.3",
    "network.zones": [A, B],
    "network.topology": "private",
    "network.plugin": "calico",
    "api.dns": "public",
    "api.zone": "example.com",
    "apiServers.count": 1,
    "etcd.main.placement": "dedicated",
    "etcd.events.enabled": True,
    "etcd.events.placement": "dedicated",
    "nodeGroups.web.maxSize": 5,
    "nodeGroups.web.spot.enabled": True,
    "nodeGroups.other": {},
    "iam.serviceAccounts.web.iamPolicies": ["arn:aws:iam::aws:policy/ViewOnlyAccess"],
    "access.oidc.issuerUrl": "https://login.example.com",
    "access.oidc.clientId": "shop",
    "security.auditLog.enabled": True,
    "repair.enabled": True,
    "monitoring.cloudWatch": True,
}

_POLICY = "arn:aws:iam::aws:policy/ReadOnlyAccess"
_ZONE_A, _ZONE_B = f"network.subnets.{A}", f"network.subnets.{B}"
_RANGES = {
    _ZONE_A: {"cidr": "10.0.32.0/19", "edgeCidr": "10.0.0.0/22"},
    _ZONE_B: {"cidr": "10.0.64.0/19", "edgeCidr": "10.0.4.0/22"},
}
_OWN_VPC = {
    "network.vpcId": "vpc-0000000a",
    "network.cidr": "10.0.0.0/16",
    _ZONE_A: {"id": "subnet-0000000a", "edgeId": "subnet-1111111a"},
    _ZONE_B: {"id": "subnet-0000000b", "edgeId": "subnet-1111111b"},
}
_SECRETS, _SECRET_FILE = {"word": {"secure": "v1:word"}}, {"/etc/word": {"secret": "word"}}
_POOLS = ("masters", "apiServers", "etcd.main", "etcd.events", "nodeGroups.web", "nodeGroups.other")
_VOLUMES = {f"{pool}.volumes.web": {"size": 20, "path": "/data"} for pool in _POOLS}
_BURSTABLE = {f"{pool}.machineType": "t3.large" for pool in _POOLS}
_CERTIFIED = {"api.certificate": certificate(1)}
_SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops"

# By the end of a setting's path. The longest match counts.
USUAL = {
    "aws:region": Change("eu-west-1", "eu-west-2", {"network.zones": 2}),
    "clusterName": Change(None, "other"),
    "kubernetesVersion": Change("1.33.4", "1.34.3"),
    "containerdVersion": Change(None, "2.1.9"),
    "featureGates": Change(None, {"ContextualLogging": False}),
    "extraArgs": Change(None, {"v": "4"}),
    "nodeName": Change(None, "instanceId"),
    "kubelet": Change(None, {"kubeAPIQPS": 20}),
    "containerd": Change(None, {"max_concurrent_downloads": 5}),
    "imageVersion": Change(None, "20260101-2345"),
    "tags": Change(None, {"Owner": "web"}),
    "replace": Change(None, ["i-0123456789abcdef0"]),
    "network.vpcId": Change("vpc-0000000a", "vpc-0000000b", _OWN_VPC),
    "network.subnets": Change(None, {A: _RANGES[_ZONE_B], B: _RANGES[_ZONE_A]}),
    "subnets.NAME.id": Change("subnet-0000000a", "subnet-0000000c", _OWN_VPC),
    "subnets.NAME.edgeId": Change("subnet-1111111a", "subnet-1111111c", _OWN_VPC),
    "subnets.NAME.cidr": Change("10.0.32.0/19", "10.0.96.0/19", _RANGES),
    "subnets.NAME.edgeCidr": Change("10.0.0.0/22", "10.0.8.0/22", _RANGES),
    "network.cidr": Change(None, "10.1.0.0/16"),
    "network.zones": Change([A, B], [B, A]),
    "network.serviceCidr": Change(None, "100.65.0.0/16"),
    "network.clusterDomain": Change(None, "example.internal"),
    "network.podCidr": Change(None, "172.16.0.0/12"),
    "api.zone": Change("example.com", "example.org"),
    "api.publicName": Change(None, "k8s.shop.example.com"),
    "api.additionalNames": Change(None, ["k8s.example.com"]),
    "api.allowedCidrs": Change(None, ["203.0.113.0/24"]),
    "api.certificateArn": Change(None, "arn:aws:acm:eu-west-1:123456789012:certificate/a"),
    "api.certificate": Change(certificate(1), certificate(2)),
    "machineType": Change(None, "m6a.large"),
    "image": Change(None, "ami-0123456789abcdef0"),
    "rootVolumeIops": Change(None, 4000),
    "rootVolumeThroughput": Change(None, 250),
    "cloudConfig": Change(None, {"runcmd": [["true"]]}),
    "securityGroups": Change(None, ["sg-0123abcd"], _OWN_VPC),
    "iamPolicies": Change(None, [_POLICY]),
    "iamStatements": Change(None, [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]),
    "labels": Change(None, {"tier": "web"}),
    "taints": Change(None, ["dedicated=web:NoSchedule"]),
    "members": Change(1, 3),
    "masters.count": Change(1, 3, {"etcd.main.members": 3, "etcd.events.members": 3}),
    "nodeGroups": Change({"web": {}}, {"web": {}, "new": {}}),
    "nodeGroups.NAME.zones": Change(None, [A]),
    "otherMachineTypes": Change(None, ["m5.large"]),
    "maxSize": Change(5, 6),
    "maxPrice": Change(None, "0.05"),
    "permissionsBoundary": Change(None, _POLICY),
    "serviceAccounts": Change({}, {"new": {"iamPolicies": [_POLICY]}}),
    "serviceAccounts.NAME.namespace": Change(None, "shop"),
    "serviceAccounts.NAME.name": Change(None, "reader"),
    "sshKeyName": Change(None, "ops"),
    "sshPublicKeys": Change(None, [_SSH_KEY]),
    "sshCidrs": Change(None, ["10.0.0.0/8"]),
    "issuerUrl": Change("https://login.example.com", "https://login.example.org"),
    "clientId": Change("shop", "other"),
    "usernameClaim": Change(None, "email"),
    "usernamePrefix": Change(None, "corp:"),
    "groupsClaim": Change(None, "roles"),
    "groupsPrefix": Change(None, "corp:"),
    "requiredClaims": Change(None, {"hd": "example.com"}),
    "certificateAuthority": Change(certificate(1), certificate(2)),
    "adminGroups": Change(None, ["admins"]),
    "auditLog.rules": Change(None, [{"level": "None", "verbs": ["watch"]}]),
    "kmsKeyArn": Change(None, "arn:aws:kms:eu-west-1:123456789012:key/a"),
    "mirrors.files": Change(None, "https://mirror.example.com"),
    "mirrors.packages": Change(None, "https://mirror.example.com/debian"),
    "mirrors.securityPackages": Change(
        None, "https://mirror.example.com/security", {"mirrors.packages": "https://mirror.example.com/debian"}
    ),
    "mirrors.images": Change(None, "mirror.example.com"),
    "configFiles": Change(None, {"allow-metric-labels-manifest": "{}"}),
    "resources": Change(None, {"requests": {"cpu": "200m"}}),
    "kubeProxy.config": Change(None, {"configSyncPeriod": "10m"}),
    "coreDns.replicas": Change(None, 3),
    "stubDomains": Change(None, {"corp.example.com": ["10.1.0.2"]}),
    "upstreams": Change(None, ["10.1.0.2"]),
    "registries": Change(None, {"docker.io": {"host": [{"url": "https://mirror.example.com"}]}}),
    "egressProxy.url": Change(None, "http://proxy.example.com:3128"),
    "noProxy": Change(None, [".example.com"], {"egressProxy.url": "http://proxy.example.com:3128"}),
    "secrets": Change(_SECRETS, {"word": {"secure": "v1:other"}}, {"masters.secretFiles": _SECRET_FILE}),
    "secretFiles": Change(None, _SECRET_FILE, {"secrets": _SECRETS}),
    "volumes": Change(None, {"data": {"size": 20, "path": "/data"}}),
    **{
        f"volumes.NAME.{key}": Change(*values, _VOLUMES)
        for key, values in {
            "size": (20, 30),
            "path": ("/data", "/srv/data"),
            "type": ("gp3", "gp2"),
            "iops": (None, 4000),
            "throughput": (None, 250),
        }.items()
    },
    "cpuCredits": Change(None, "unlimited", _BURSTABLE),
    "machines.rootVolumeSize": Change(None, 100),
    "machines.rootVolumeType": Change(None, "gp2"),
    "volumeIops": Change(None, 4000),
    "volumeThroughput": Change(None, 250),
    "etcd.options": Change(None, {"election-timeout": 2500}),
    "additionalZones": Change(None, [C]),
    "additionalCidrs": Change(None, ["100.72.0.0/16"]),
    "workerIds": Change(None, ["subnet-2222222a"], _OWN_VPC),
    "pluginVersion": Change(None, "3.32.2"),
    "pluginValues": Change(None, {"podLabels": {"team": "net"}}),
    "workflow.after": Change(None, ["staging"]),
    "workflow.environment": Change(None, "keelson-prod"),
    "nodePortCidrs": Change(None, ["10.0.0.0/16"]),
    "version": Change(None, "1.34.9"),
    "networkPolicy.enabled": Change(False, True, {"network.plugin": "vpc"}),
    "versionDays": Change(14, 30, {"backups.versioned": True}),
    "copyTo": Change(None, "s3://shop-dr"),
    "restoreFrom": Change(None, "s3://shop-dr/etcd/20261225T120000Z.db"),
    "alarmTopicArn": Change(None, "arn:aws:sns:eu-west-1:123456789012:on-call"),
}

# For a setting that `updates.inPlace` spares the machines only in some changes.
IN_PLACE = {
    "kubernetesVersion": Change("1.34.3", "1.34.10"),
    "containerdVersion": Change("2.1.8", "2.1.9"),
}

# For the exception that a setting declares with `but`.
EXCEPTIONS = {
    "kubernetesVersion": Change("1.32.3", "1.34.3"),
    "api.zone": Change("example.com", "example.org", _CERTIFIED),
    "api.publicName": Change(None, "k8s.shop.example.com", _CERTIFIED),
    "api.certificate": Change(None, certificate(1)),
    "nodeGroups.NAME.machineType": Change("m6i.large", "m6g.large"),
    "rootVolumeThroughput": Change(250, None),
    "volumeSize": Change(21, 20),
    "additionalZones": Change([C], None),
    "additionalCidrs": Change(["100.72.0.0/16"], None),
    "pluginVersion": Change("1.18.1", "1.20.0", {"network.plugin": "cilium"}),
    "versioned": Change(True, False),
    **{f"rotation.{kind}": Change(2, 1) for kind in ("authorities", "serviceAccountKey", "secretsKey")},
    "masters.count": Change(1, 3),
    "otherMachineTypes": Change(["m5.large", "m6a.large"], ["m6a.large", "m5.large"]),
}
# No change of these alone meets their exception. Only node groups have spot instances, and a swap of etcd's
# places takes two settings, as does a refusal during a pause, so test_changes.py has those.
EXCEPTIONS_NEEDING_MORE = ("machineType", "placement", "paused")


def listed_change(changes, path):
    steps = path.split(".")
    endings = (".".join(steps[start:]) for start in range(len(steps)))
    return next((changes[ending] for ending in endings if ending in changes), None)


def usual_change(setting):
    if change := listed_change(USUAL, setting.path):
        return change
    old = BASE.get(concrete(setting), setting.field.default)
    kind = setting.field.annotation
    choices = next((get_args(one) for one in (kind, *get_args(kind)) if get_origin(one) is Literal), ())
    if choices:
        return Change(old, next(choice for choice in choices if choice not in (old, "none", "vpc")))
    assert isinstance(old, int), f"add a change of {setting.path} to USUAL"
    return Change(old, not old if isinstance(old, bool) else old + 1)


def concrete(setting):
    """Return the setting's path with a name from BASE in place of NAME."""
    return setting.path.replace("NAME", A if "subnets" in setting.steps else "web")
