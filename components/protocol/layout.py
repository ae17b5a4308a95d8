"""The names that the agent, the Pulumi program and the operator agree on: bucket keys, tags and ports."""

from typing import Literal

ReportKind = Literal["status", "answer", "key"]

AGENT = "agent/"
SOFTWARE = f"{AGENT}software/"  # every machine may read under AGENT, and no worker may write there
KEPT_FILES = f"{SOFTWARE}sha256/"
CONFIG = "config/"
GROUP_CONFIGS = f"{CONFIG}groups/"
CLUSTER_CONFIG = f"{CONFIG}cluster.json"
API_NAMES = f"{CONFIG}api-names/"
LATER_AUTHORITIES = f"{CONFIG}authorities/"
TRUST = f"{CONFIG}trust.json"  # how far the rotations have got. A cluster that has had none needs none
SECRETS = "secrets/"  # the stack's own. A role may read those that its machines use
JOIN_TOKEN = "join/token.json"
REPORTS = "nodes/"
REQUESTS = "requests/"
HELD_DATA = "etcd/main-members/"
LEASE = "state/lease.json"  # which operator is changing the cluster
NODE_ROLLS = "state/node-roll"  # begins the key of the notes of each roll of node groups
REPAIRS = "state/repair.json"

# In the backup bucket. The first two are in its copy too.
BACKUPS = "etcd/"
KEPT_SECRETS_KEYS = "secrets-keys/"
AUDIT_LOGS = "audit/"

KEYS = "keys/"
API_KEYS = f"{KEYS}api-server/"
SERVICE_ACCOUNT_KEY = f"{API_KEYS}service-account.key"
SECRETS_KEY = f"{API_KEYS}secrets.key"  # 32 bytes in base64
INHERITED_KEYS = f"{API_KEYS}inherited/"  # the Secrets keys of the backup that the cluster began from
PUBLIC_CERTIFICATE = f"{API_KEYS}public-name.pem"
AUTHORITY_KEYS = {
    "kubernetes": f"{KEYS}master/kubernetes-ca.key",
    "front-proxy": f"{KEYS}master/front-proxy-ca.key",
    "etcd": f"{KEYS}etcd/etcd-ca.key",
}
FIRST_KEYS = (*AUTHORITY_KEYS.values(), SERVICE_ACCOUNT_KEY, SECRETS_KEY)  # their first generations

CLUSTER_TAG = "keelson:cluster"
GROUP_TAG = "keelson:group"
ROLE_TAG = "keelson:role"
REVISION_TAG = "keelson:revision"
ETCD_TAG = "keelson:etcd"
PREFIXES_TAG = "keelson:prefixes-by"  # on a worker's interface: the group whose role may add prefixes
ADDED_GROUP_TAG = "keelson:added"  # on an auto-scaling group that a program added, which has its own roll

DRAIN_HOOK = "keelson-drain"  # the lifecycle hook that delays a worker's termination until it is drained

DOMAIN = "keelson.internal"  # of etcd's names, and of our labels, annotations and signers
RING = f"{DOMAIN}/request"  # an annotation of a worker's Node, which changes when it has a new request
JOIN_GROUP = "system:bootstrappers:keelson"
KUBELET_CLIENT_USER = "kube-apiserver-kubelet-client"

API_NAME = "kubernetes"  # in every API server's certificate
API_PORT = 6443
API_PROXY_PORT = 7443  # on each node's loopback
ETCD_CLIENT_PORTS = {"main": 2379, "events": 2381}
ETCD_PEER_PORTS = {"main": 2380, "events": 2382}
ETCD_METRICS_PORTS = {"main": 2383, "events": 2384}

SETTINGS_FILE = "/etc/keelson/machine.json"
KUBELET_CONFIG_FILE = "/etc/keelson/kubelet.yaml"
KUBEADM_CONFIG_FILE = "/etc/keelson/kubeadm.yaml"
AUDIT_LOG_FOLDER = "/var/log/kubernetes"
CONFIG_FILES = "/etc/kubernetes/config"
PKI = "/etc/kubernetes/pki"
AGENT_CERTIFICATE = "agent/client"  # under PKI, with .crt and .key
PUBLIC_CERTIFICATE_FILE = f"{PKI}/public-name.pem"
ENCRYPTION_CONFIG_FILE = f"{PKI}/encryption.json"


def generation_of(first: str, generation: int) -> str:
    """Return where a generation of a private key is, given where its first is."""
    return f"{first.removesuffix('.key')}.{generation}.key" if generation else first


def authorities(generation: int) -> str:
    """Return the key of the document that has this generation's CA certificates under "authorities"."""
    return f"{LATER_AUTHORITIES}{generation}.json" if generation else CLUSTER_CONFIG


def secret(name: str) -> str:
    return SECRETS + name


def group_config(group: str) -> str:
    return f"{GROUP_CONFIGS}{group}.json"


def settled(group: str) -> str:
    """Return the key of the files that the group has proven in place."""
    return f"{CONFIG}settled/{group}.json"


def kept_list(item: str) -> str:
    """Return the key that lists the files of a release, an image or a set of packages."""
    return f"{SOFTWARE}{item}.json"


def etcd_members(cluster: str) -> str:
    return f"{CONFIG}etcd/{cluster}/"


def etcd_record(cluster: str) -> str:
    """Return the key of the record that says whether this etcd cluster was founded, by whom and from what."""
    return f"etcd/{cluster}.json"


def held_data(member: str) -> str:
    """Return the key where a member of etcd main says which generation of data it last held, if any."""
    return HELD_DATA + member


def report(role_id: str, instance_id: str, kind: ReportKind) -> str:
    """Return the key of a machine's report. IAM lets only that machine write under its `${aws:userid}`."""
    return f"{REPORTS}{role_id}:{instance_id}/{kind}.json"


def request(instance_id: str) -> str:
    """Return the key of version 1's single slot for requests. Its answer is the report "answer"."""
    return f"{REQUESTS}{instance_id}.json"


def inbox(instance_id: str) -> str:
    """Return the prefix under which each request to a machine has its id as its key."""
    return f"{REQUESTS}{instance_id}/"


def doorbell(instance_id: str) -> str:
    """Return the key that an operator changes after it has put a request in the machine's inbox."""
    return f"{REQUESTS}{instance_id}.doorbell"


def answer(role_id: str, instance_id: str, request_id: str) -> str:
    return f"{REPORTS}{role_id}:{instance_id}/answers/{request_id}.json"


def etcd_host_name(member: str) -> str:
    return f"{member}.etcd.{DOMAIN}"
