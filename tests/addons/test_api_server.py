"""The objects, the published key and the Pulumi components, held against a real API server."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from keelson_sandbox.errors import SandboxError
from keelson_sandbox.providers import helm
from keelson_sandbox.providers.kube_client import Client, active_context
from pulumi_keelson.manifests import identity
from tests.addons.api_server import api_server
from tests.addons.support import FULL, full_spec, objects_of, one
from tests.render.specs import NAMES, stack_config
from tests.sandbox.operator_rig import make_project, operating

pytestmark = pytest.mark.machines  # fetching etcd needs root

SYSTEM = "namespaces/kube-system"
READ_ONLY = "arn:aws:iam::123456789012:policy/read-only"
PROGRAM = """
    import json, pathlib, pulumi, pulumi_tls as tls
    from pulumi_keelson.addons import Addons, AddonsArgs
    from pulumi_keelson.render.names import Names
    from pulumi_keelson.service_accounts import Issuer, IssuerArgs
    from pulumi_keelson.service_accounts import ServiceAccountRoles, ServiceAccountRolesArgs
    from pulumi_keelson.spec.loading.load import load_config

    given = json.loads(pathlib.Path("given.json").read_text())
    spec, names = load_config(given["config"], "shop").spec, Names("shop", "eu-west-1", "123456789012")
    control_plane = tls.PrivateKey("control-plane", algorithm="ECDSA")
    issuer = Issuer("issuer", IssuerArgs(names, given["key"]))
    pulumi.export("roles", ServiceAccountRoles("roles", ServiceAccountRolesArgs(spec, names, issuer)).arns)
    vpc_id = control_plane.id.apply(lambda _: "vpc-0123abcd")
    Addons("addons", AddonsArgs(spec, given["kubeconfig"], control_plane, names, issuer, vpc_id))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("api")) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return Client(active_context(server.kubeconfig, None))


def test_every_object_passes_strict_validation(client):
    for manifest in [*objects_of(full_spec(masters={"count": 3})), *helm.substitute_network()]:
        assert client.apply(manifest, "test", force=True, dry_run=True)["kind"] == manifest["kind"]
    misspelt = one(full_spec(), "StorageClass", "gp3") | {"allowExpansion": True}
    with pytest.raises(SandboxError, match="allowExpansion"):
        client.apply(misspelt, "test", force=True, dry_run=True)


def test_the_published_documents_are_the_api_servers_own(server):
    assert identity.key_set(server.public_key) == server.send("GET", "/openid/v1/jwks").json()
    own = server.send("GET", "/.well-known/openid-configuration").json()
    del own["jwks_uri"]
    assert identity.discovery_document(NAMES).items() >= own.items()


def decoded(part):
    return base64.urlsafe_b64decode(part + "==")


def verified_claims(token, key_set):
    header, claims, signature = token.split(".")
    (key,) = (key for key in key_set["keys"] if key["kid"] == json.loads(decoded(header))["kid"])
    public = rsa.RSAPublicNumbers(*(int.from_bytes(decoded(key[part])) for part in "en")).public_key()
    public.verify(decoded(signature), f"{header}.{claims}".encode(), padding.PKCS1v15(), hashes.SHA256())
    return json.loads(decoded(claims))


def may(server, account, verb, resource, group=""):
    attributes = {"verb": verb, "resource": resource, "group": group, "namespace": "kube-system"}
    review = {
        "spec": {"user": f"system:serviceaccount:kube-system:{account}", "resourceAttributes": attributes}
    }
    answer = server.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer.json()["status"]["allowed"]


def assert_pods_could_assume_their_roles(server, operator):
    """Each pod's own request for a token gives one that the published key and its role's trust accept."""
    stored = operator.client("s3").get_object(Bucket=NAMES.issuer_bucket, Key=identity.KEYS_KEY)
    keys, host = json.load(stored["Body"]), identity.issuer_host(NAMES)
    for name in ("aws-cloud-controller-manager", "ebs-csi-controller", "cluster-autoscaler"):
        pod = server.send("GET", f"/apis/apps/v1/{SYSTEM}/deployments/{name}").json()["spec"]["template"][
            "spec"
        ]
        audience = pod["volumes"][-1]["projected"]["sources"][0]["serviceAccountToken"]["audience"]
        path = f"/api/v1/{SYSTEM}/serviceaccounts/{pod['serviceAccountName']}/token"
        token = server.send("POST", path, {"spec": {"audiences": [audience]}}).json()["status"]["token"]
        claims = verified_claims(token, keys)
        arn = {item["name"]: item["value"] for item in pod["containers"][0]["env"]}["AWS_ROLE_ARN"]
        role = operator.client("iam").get_role(RoleName=arn.rpartition("/")[2])["Role"]
        (trust,) = role["AssumeRolePolicyDocument"]["Statement"]
        assert (role["Arn"], claims["iss"]) == (arn, f"https://{host}")
        assert trust["Condition"]["StringEquals"] == {
            f"{host}:aud": claims["aud"][0],
            f"{host}:sub": claims["sub"],
        }


@pytest.mark.long
def test_pulumi_makes_the_roles_and_objects_and_removes_an_addon(server, tmp_path):
    project = make_project(tmp_path / "project", "addons", PROGRAM)

    def configure(**settings):
        iam = {"serviceAccounts": {"web": {"namespace": "shop", "iamPolicies": [READ_ONLY]}}}
        config = stack_config(**FULL | {"iam": iam, "network": {"plugin": "calico"}} | settings)
        given = {"config": config, "key": server.public_key, "kubeconfig": server.kubeconfig}
        (project / "given.json").write_text(json.dumps(given))

    with operating(tmp_path) as operator:
        iam = operator.client("iam")
        reading = identity.policy({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"})
        iam.create_policy(PolicyName="read-only", PolicyDocument=json.dumps(reading))
        configure()
        said = operator.pulumi("up", "--yes", "-s", "dev", cwd=project).stdout
        assert "does not install this Helm release" in said and "SUBSTITUTED" in said
        assert operator.outputs(project)["roles"] == {"web": identity.role_arn(NAMES, "shop", "web")}
        assert_pods_could_assume_their_roles(server, operator)
        manager = server.send(
            "GET", f"/apis/apps/v1/{SYSTEM}/deployments/aws-cloud-controller-manager"
        ).json()
        assert "VPC = vpc-0123abcd" in str(manager["spec"]["template"]["metadata"]["annotations"])
        storage = server.send("GET", "/apis/storage.k8s.io/v1/storageclasses/gp3").json()
        assert storage["volumeBindingMode"] == "WaitForFirstConsumer"
        assert storage["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
        assert server.send("GET", f"/apis/apps/v1/{SYSTEM}/daemonsets/{helm.SUBSTITUTE}").status == 200
        assert "metrics.k8s.io" not in [
            group["name"] for group in server.send("GET", "/apis").json()["groups"]
        ]
        assert may(server, "cluster-autoscaler", "create", "leases", "coordination.k8s.io")
        assert not may(server, "ebs-csi-node", "patch", "nodes")

        configure(addons={"ebsCsi": {"enabled": True}}, network={"plugin": "none"})
        operator.pulumi("up", "--yes", "--skip-preview", "--refresh", cwd=project)
        assert server.send("GET", f"/apis/apps/v1/{SYSTEM}/daemonsets/{helm.SUBSTITUTE}").status == 404
        assert server.send("GET", f"/apis/apps/v1/{SYSTEM}/deployments/metrics-server").status == 404
        assert len(iam.list_roles()["Roles"]) == 2

        operator.pulumi("destroy", "--yes", "--skip-preview", cwd=project)
        assert not iam.list_roles()["Roles"] and not operator.client("s3").list_buckets()["Buckets"]
