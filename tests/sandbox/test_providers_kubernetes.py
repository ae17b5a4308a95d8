"""The real Pulumi and kubectl, through the stand-in, against a small imitation of the API server."""

import base64
import json
import ssl

import pytest
from werkzeug import Request, Response

from keelson_sandbox import authority
from keelson_sandbox.providers.kubernetes import as_found
from tests.sandbox.operator_rig import make_project, operating, serving

SERVER_NAME = "api.cluster.test"
PROGRAM = """
    import pulumi, pulumi_kubernetes as k8s, pulumi_tls as tls

    config = pulumi.Config()
    # Unknown in the first preview, and secret.
    kubeconfig = tls.PrivateKey("key", algorithm="ECDSA").private_key_pem.apply(
        lambda _: open("kubeconfig").read()
    )
    provider = k8s.Provider("cluster", kubeconfig=kubeconfig, cluster_identifier="one")
    options = pulumi.ResourceOptions(provider=provider)
    k8s.core.v1.ConfigMap("map", metadata={"name": "settings"}, data={"a": config.require("a")}, opts=options)
    k8s.core.v1.Service(
        "service",
        metadata={"name": "dns", "namespace": "kube-system", "labels": {"a": config.require("a")}},
        spec={"ports": [{"port": 53}]},
        opts=options,
    )
"""
MAP, SERVICE = "/api/v1/namespaces/default/configmaps/settings", "/api/v1/namespaces/kube-system/services/dns"


class ApiServer:
    def __init__(self):
        self.objects, self.writes, self.outages = {}, [], 2

    @Request.application
    def __call__(self, request):
        status, body = self.answer(request)
        return Response(json.dumps(body), status, content_type="application/json")

    def answer(self, request):
        path = request.path
        if request.headers.get("Authorization") != "Bearer letmein":
            return 401, {"message": "Unauthorized"}
        if self.outages > 0:
            self.outages -= 1
            return 503, {"message": "starting"}
        if path == "/api/v1":
            kinds = {"configmaps": "ConfigMap", "services": "Service", "services/status": "Service"}
            return 200, {"resources": [{"name": n, "kind": k, "namespaced": True} for n, k in kinds.items()]}
        if request.method != "GET":
            self.writes.append((request.method, path))
        if request.method == "PATCH":
            assert request.content_type == "application/apply-patch+yaml" and request.args["fieldManager"]
            self.objects[path] = json.loads(request.data)
            self.objects[path]["metadata"] |= {"uid": path, "namespace": path.split("/")[4]}
        if path not in self.objects:
            return 404, {"message": "not found"}
        return 200, self.objects.pop(path) if request.method == "DELETE" else self.objects[path]


def kubeconfig(port, server_name):
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "tls-server-name": server_name,
        "certificate-authority-data": base64.b64encode(authority.ca_file().read_bytes()).decode(),
    }
    return json.dumps(
        {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "letmein"}}],
        }
    )


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "server.pem").write_text(authority.issue([SERVER_NAME]))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    server = ApiServer()
    with serving(server, ssl_context=tls) as server.port:
        yield server


@pytest.mark.slow
def test_objects_are_applied_replaced_restored_and_deleted(cluster, tmp_path):
    project = make_project(tmp_path / "project", "objects", PROGRAM, "config:\n  objects:a: one\n")
    (project / "kubeconfig").write_text(kubeconfig(cluster.port, SERVER_NAME))
    with operating(tmp_path) as operator:
        created = operator.pulumi("up", "--yes", "-s", "dev", cwd=project)
        assert "NOT REHEARSED" in created.stdout
        assert json.dumps(cluster.objects[SERVICE]["spec"]) == '{"ports": [{"port": 53}]}'

        # The stack exports no kubeconfig, and this is outside its project.
        fetched = operator.run("kubectl", "get", "--raw", MAP, cwd=tmp_path)
        assert json.loads(fetched.stdout)["data"] == {"a": "one"}

        cluster.writes.clear()
        (project / "kubeconfig").write_text(kubeconfig(cluster.port, SERVER_NAME) + "\n")
        operator.pulumi("up", "--yes", "--skip-preview", "-c", "a=two", cwd=project)
        assert [method for method, path in cluster.writes if path == MAP] == ["DELETE", "PATCH"]
        assert [method for method, path in cluster.writes if path == SERVICE] == ["PATCH"]

        cluster.writes.clear()
        cluster.objects[SERVICE]["spec"]["ports"][0]["port"] = 54
        operator.pulumi("up", "--yes", "--skip-preview", "--refresh", cwd=project)
        assert cluster.writes == [("PATCH", SERVICE)]
        assert cluster.objects[SERVICE]["spec"]["ports"] == [{"port": 53}]

        operator.pulumi("destroy", "--yes", "--skip-preview", cwd=project)
        assert not cluster.objects
        assert "no cluster yet" in operator.run("kubectl", "get", "nodes", cwd=project, check=False).stderr


def test_a_refresh_takes_only_what_the_program_sets():
    wanted = {"spec": {"replicas": 2, "paused": False, "removed": "x"}}
    live = {"spec": {"replicas": 3, "defaulted": 1}, "status": {}}
    assert as_found(wanted, live) == {"spec": {"replicas": 3, "paused": False}}
