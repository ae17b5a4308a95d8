"""One cluster with all that production needs, in somebody else's VPC and a closed network. In this order."""

import base64
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.cluster import existing_vpc, tokens, workloads
from tests.cluster.rehearsal import eventually

pytestmark = [pytest.mark.machines, pytest.mark.long]

MIRROR = "mirror.example.com"
KEY = "arn:aws:kms:eu-west-1:123456789012:key/11111111-2222-3333-4444-555555555555"
IMAGE = "ami-0123456789abcdef0"
SSH_KEY = (
    Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
)
ADDONS = ("cloudController", "ebsCsi", "clusterAutoscaler", "metricsServer")
READ_ALL = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}


def prepare_account(rehearsal):
    """Publish an OpenID provider and create a permissions boundary, as a company would have them."""
    provider = tokens.Provider()
    provider.publish(rehearsal.aws("s3"))
    allow_all = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    boundary = rehearsal.aws("iam").create_policy(PolicyName="boundary", PolicyDocument=json.dumps(allow_all))
    return SimpleNamespace(provider=provider, boundary=boundary["Policy"]["Arn"])


def production_settings(rehearsal, site, vpc_cidr):
    """Return the settings for access, security and machines, which suit any VPC."""
    workers = {
        "otherMachineTypes": ["m6a.large"],
        "spot": {"enabled": True},
        "iamStatements": [READ_ALL],
        "rootVolumeThroughput": 250,
        "image": IMAGE,
        "cloudConfig": {"runcmd": [["touch", "/run/theirs"]]},
    }
    oidc = {"issuerUrl": tokens.ISSUER, "clientId": "kubernetes", "adminGroups": ["platform"]}
    oidc |= {"requiredClaims": {"site": "eu"}, "certificateAuthority": rehearsal.public_authority}
    return {
        "nodeGroups": {"workers": workers},
        "tags": {"Owner": "platform", "Old": "tag"},
        "iam": {
            "permissionsBoundary": site.boundary,
            "pullFromEcr": True,
            "serviceAccounts": {"reader": {"iamStatements": [READ_ALL]}},
        },
        "access": {"oidc": oidc, "sshPublicKeys": [SSH_KEY], "sshCidrs": [vpc_cidr]},
        "security": {"auditLog": {"enabled": True}, "kmsKeyArn": KEY},
    }


@pytest.fixture(scope="module")
def site(rehearsal):
    """What exists before the cluster does."""
    rehearsal.begin("dev", "--mirror", MIRROR)
    site = prepare_account(rehearsal)
    site.network, site.group = existing_vpc.make(rehearsal.aws("ec2"))
    site.untouched = existing_vpc.describe(rehearsal.aws("ec2"), site.network["vpcId"])
    return site


@pytest.fixture(scope="module")
def cluster(rehearsal, site):
    rehearsal.configure(**production_settings(rehearsal, site, site.network["cidr"]))
    mirrors = {"files": f"https://{MIRROR}/files", "packages": f"https://{MIRROR}/debian"}
    mirrors |= {"images": f"{MIRROR}/images", "certificateAuthority": rehearsal.public_authority}
    rehearsal.up(
        network=site.network,
        nodeGroups={"workers": {"minSize": 1, "maxSize": 3, "securityGroups": [site.group]}},
        addons={name: {"enabled": True} for name in ADDONS},
        mirrors=mirrors,
        backups={"keepAfterDestroy": False},
    )
    return rehearsal


def worker(cluster):
    return cluster.machine("nodes-workers")


def with_kubeconfig(cluster, text, *arguments):
    file = cluster.folder / "person.yaml"
    file.write_text(text)
    return cluster.kubectl("--kubeconfig", file, *arguments, check=False)


def test_it_boots_from_the_mirrors_alone_and_lists_what_it_fetched(cluster):
    assert cluster.is_whole()
    url = "https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet.sha256"
    public = f"from urllib.request import urlopen; urlopen({url!r}, timeout=3)"
    assert "URLError" in cluster.on(worker(cluster), "python3", "-c", public, check=False).stderr
    listed = json.loads(cluster.run("keelson", "downloads", "--json", cluster.stack_file).stdout)
    files = {found["mirror"] for found in listed if found["kind"] == "file"}
    assert files == {url for url in cluster.status()["fetched"] if "/files/" in url}
    pods = cluster.get("pods", "--all-namespaces")["items"]
    images = {container["image"] for pod in pods for container in pod["spec"]["containers"]}
    (unseen,) = {found["mirror"] for found in listed if found["kind"] == "image"} ^ images
    assert "/pause:" in unseen


def test_a_second_preview_shows_no_change(cluster):
    cluster.assert_settled()


def test_the_sandbox_says_which_pods_it_could_not_run(cluster):
    names = ("cloud-controller", "ebs-csi", "cluster-autoscaler", "metrics-server")
    eventually(
        "the add-ons' pods to be named",
        lambda: all(name in " ".join(cluster.status()["pods_without_images"]) for name in names),
    )
    assert "kube-system/metrics-server" in cluster.sandbox("status").stdout
    (default,) = cluster.get("storageclasses")["items"]
    assert default["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"


def stored_secret(cluster, name):
    found = cluster.etcdctl(cluster.machine("master-0"), "main", "get", f"/registry/secrets/default/{name}")
    return base64.b64decode(found["kvs"][0]["value"])


def test_a_secret_is_ciphertext_in_etcd(cluster):
    cluster.kubectl("create", "secret", "generic", "password", "--from-literal=word=open-sesame")
    stored = stored_secret(cluster, "password")
    assert stored.startswith(b"k8s:enc:secretbox:v1:")
    assert b"open-sesame" not in stored
    assert base64.b64decode(cluster.get("secret/password")["data"]["word"]) == b"open-sesame"


def test_the_audit_log_records_a_request_and_no_secret(cluster):
    cluster.kubectl("create", "secret", "generic", "audited", "--from-literal=word=open-sesame")
    search = ("grep", "audited", "/var/log/kubernetes/audit.log")
    masters = cluster.machines("master-").values()  # the one that served the request has the record
    lines = "".join(cluster.on(master, *search, check=False).stdout for (master,) in masters)
    (event,) = map(json.loads, lines.splitlines())
    assert (event["verb"], event["objectRef"]["resource"], event["level"]) == (
        "create",
        "secrets",
        "Metadata",
    )
    assert event["user"]["username"].startswith("keelson:")
    assert "requestObject" not in event


def test_an_oidc_token_logs_in(cluster, site):
    shared = yaml.safe_load(cluster.run("keelson", "kubeconfig", "--oidc").stdout)
    assert f"--oidc-issuer-url={tokens.ISSUER}" in shared["users"][0]["user"]["exec"]["args"]

    def ask(*question, provider=site.provider, **claims):
        claims = {"sub": "a-person", "aud": "kubernetes", "site": "eu", "groups": ["platform"]} | claims
        shared["users"][0]["user"] = {"token": provider.token(**claims)}
        done = with_kubeconfig(cluster, yaml.safe_dump(shared), "auth", *question)
        return done.stdout + done.stderr

    assert "oidc:a-person" in ask("whoami")
    assert ask("can-i", "delete", "pods") == "yes\n"
    assert ask("can-i", "delete", "pods", groups=["sales"]) == "no\n"
    for wrong in ({"aud": "other"}, {"site": "us"}, {"provider": tokens.Provider()}):
        assert "Unauthorized" in ask("whoami", **wrong)


def test_a_short_lived_kubeconfig_logs_in_as_the_aws_identity(cluster):
    text = cluster.run("keelson", "kubeconfig", "--ttl", "10m").stdout
    pem = base64.b64decode(yaml.safe_load(text)["users"][0]["user"]["client-certificate-data"])
    left = x509.load_pem_x509_certificate(pem).not_valid_after_utc - datetime.now(UTC)
    assert timedelta(0) < left <= timedelta(minutes=10)
    assert "aws:" in with_kubeconfig(cluster, text, "auth", "whoami").stdout
    assert with_kubeconfig(cluster, text, "auth", "can-i", "delete", "pods").stdout == "yes\n"
    visitor = cluster.run("keelson", "kubeconfig", "--group", "visitors").stdout
    assert with_kubeconfig(cluster, visitor, "auth", "can-i", "delete", "pods").stdout == "no\n"


def test_a_service_account_token_verifies_against_the_published_keys(cluster):
    def fetched(url):
        return json.loads(cluster.fetch_verified(url, cluster.public_authority).stdout)

    outputs = cluster.outputs()
    discovery = fetched(f"{outputs['serviceAccountIssuer']}/.well-known/openid-configuration")
    cluster.kubectl("create", "serviceaccount", "reader")
    token = cluster.kubectl("create", "token", "reader", "--audience=sts.amazonaws.com").stdout.strip()
    claims = tokens.verified_claims(token, fetched(discovery["jwks_uri"]))
    assert claims["iss"] == discovery["issuer"]
    role = cluster.aws("iam").get_role(RoleName=outputs["serviceAccountRoles"]["reader"].rpartition("/")[2])
    (trust,) = role["Role"]["AssumeRolePolicyDocument"]["Statement"]
    host = claims["iss"].removeprefix("https://")
    assert trust["Condition"]["StringEquals"] == {
        f"{host}:sub": claims["sub"],
        f"{host}:aud": claims["aud"][0],
    }
    assert trust["Principal"]["Federated"] == outputs["serviceAccountProviderArn"]


def test_a_groups_own_policy_applies_but_never_opens_the_keys(cluster):
    def read(bucket, key):
        return cluster.on(
            worker(cluster), "aws", "s3", "cp", "--region=eu-west-1", f"s3://{bucket}/{key}", "-", check=False
        )

    outputs = cluster.outputs()
    assert "kubernetesVersion" in read(outputs["bucket"], "state/completed.json").stdout
    assert "403" in read(outputs["bucket"], "keys/master/kubernetes-ca.key").stderr
    assert "403" in read(outputs["backupBucket"], "keys.json").stderr


def test_workers_are_in_the_existing_security_group(cluster, site):
    (launch,) = cluster.aws("ec2").describe_instances(InstanceIds=[worker(cluster)])["Reservations"]
    assert site.group in [group["GroupId"] for group in launch["Instances"][0]["SecurityGroups"]]


def test_machines_have_their_settings(cluster):
    ec2 = cluster.aws("ec2")
    (instance,) = ec2.describe_instances(InstanceIds=[worker(cluster)])["Reservations"][0]["Instances"]
    assert (instance["InstanceLifecycle"], instance["ImageId"]) == ("spot", IMAGE)
    assert {"Key": "Owner", "Value": "platform"} in instance["Tags"]
    assert {volume["KmsKeyId"] for volume in ec2.describe_volumes()["Volumes"]} == {KEY}
    cluster.on(worker(cluster), "test", "-e", "/run/theirs")


def test_ssh_answers_with_the_stacks_key(cluster):
    master = cluster.machine("master-0")
    assert SSH_KEY in cluster.on(master, "cat", "/home/admin/.ssh/authorized_keys").stdout
    greeting = f"import socket; print(socket.create_connection(({cluster.address(master)!r}, 22), 5).recv(8))"
    assert "SSH-2.0" in cluster.on(worker(cluster), "python3", "-c", greeting).stdout


def test_files_with_credentials_are_roots_alone(cluster):
    places = ("/etc/kubernetes", "/etc/keelson", "/var/lib/kubelet/pki", "/etc/cni/net.d")
    loose = ("-type", "f", "!", "-name", "*.crt", "(", "-perm", "/077", "-o", "!", "-user", "root", ")")
    for machine in (cluster.machine("master-0"), worker(cluster)):
        assert (
            cluster.on(machine, "find", *places, "/etc/systemd/system/kubelet.service", *loose).stdout == ""
        )


def test_a_node_pulls_from_ecr(cluster):
    pod = workloads.pod("private", cluster.address(worker(cluster)), "sleep", "600")
    pod["spec"]["containers"][0]["image"] = f"123456789012.dkr.ecr.eu-west-1.amazonaws.com/{workloads.IMAGE}"
    cluster.apply(pod)
    cluster.kubectl("wait", "--for=condition=Ready", "pod/private", "--timeout=90s")
    cluster.kubectl("delete", "pod/private")


def test_tags_change_in_place_and_a_scaled_group_keeps_its_size(cluster):
    autoscaling = cluster.aws("autoscaling")
    (group,) = (name for name in cluster.status()["inventory"]["auto-scaling groups"] if "workers" in name)
    autoscaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=3)
    eventually("two more workers", lambda: len(cluster.machines()["nodes-workers"]) == 3)
    cluster.up_as_foretold(tags={"Owner": "web", "Old": None})
    launches = cluster.aws("ec2").describe_instances()["Reservations"]
    for instance in (found for launch in launches for found in launch["Instances"]):
        tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
        assert (tags["Owner"], "Old" in tags) == ("web", False)


def pinned_to(cluster, instance, name):
    """A pod on that machine, which its budget keeps there."""
    pod = workloads.pod(name, cluster.address(instance), "sleep", "3600")
    if "images" in cluster.settings["mirrors"]:
        pod["spec"]["containers"][0]["image"] = f"{MIRROR}/images/library/{workloads.IMAGE}"
    cluster.apply(pod, workloads.guarded_service(name, replicas=1, min_available=1)[-1])
    cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=90s")


def assert_drains_once_allowed(cluster, instance, name):
    def pods():
        return cluster.get("pods", "--selector", f"app={name}")["items"]

    eventually("the node to be cordoned", lambda: cluster.nodes()[instance]["spec"].get("unschedulable"), 30)
    assert [pod["metadata"].get("deletionTimestamp") for pod in pods()] == [None]
    cluster.kubectl("delete", "poddisruptionbudget", name)
    eventually("the pod to be evicted", lambda: not pods(), 30)


def test_a_scale_in_waits_for_the_drain(cluster):
    victim = worker(cluster)
    pinned_to(cluster, victim, "scaled")
    cluster.aws("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=victim, ShouldDecrementDesiredCapacity=True
    )
    assert_drains_once_allowed(cluster, victim, "scaled")
    eventually("the machine to let itself go", lambda: victim not in cluster.machines()["nodes-workers"], 60)


def test_an_interruption_notice_drains_a_node(cluster):
    victim = worker(cluster)
    pinned_to(cluster, victim, "interrupted")
    cluster.sandbox("fault", "interrupt", victim)
    assert_drains_once_allowed(cluster, victim, "interrupted")
    assert victim in cluster.machines()["nodes-workers"]  # drained within its two minutes


def test_turning_encryption_off_and_on_rewrites_the_secrets(cluster):
    cluster.kubectl("create", "secret", "generic", "rewritten", "--from-literal=word=open-sesame")
    for encrypts in (False, True):
        cluster.up(security={"encryptSecrets": encrypts})
        assert (b"open-sesame" in stored_secret(cluster, "rewritten")) != encrypts


def test_destroy_leaves_the_vpc_as_it_was(cluster, site):
    cluster.pulumi("destroy", "--yes", "--skip-preview", seconds=900)
    assert cluster.status()["instances"] == []
    assert existing_vpc.describe(cluster.aws("ec2"), site.network["vpcId"]) == site.untouched
