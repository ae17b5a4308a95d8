"""Drills: a network that grows, and a cluster behind a company's proxy, with secrets."""

import base64
import json
import sys
from ipaddress import IPv4Address, IPv4Network

import pytest
import yaml

from keelson_sandbox.hosts.addresses import OPERATOR
from tests.cluster import company, workloads
from tests.cluster.rehearsal import HARSH, eventually
from tests.cluster.test_8_production import with_kubeconfig
from tests.cluster.test_13_real_account import verify
from tests.cluster.watch import PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]

A, B, C = (f"eu-west-1{letter}" for letter in "abc")
RANGE = "100.72.0.0/16"
PASSWORD, HOOK = "registry-sesame", "webhook-sesame"
TELLS_CALLER = "mkdir -p /w/cgi-bin; cd /w/cgi-bin; printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' >who"


def start(cluster, pod):
    """Return the pod's address once it runs."""
    name = f"pod/{pod['metadata']['name']}"
    cluster.apply(pod)
    cluster.kubectl("wait", "--for=condition=Ready", name, "--timeout=120s")
    return cluster.get(name)["status"]["podIP"]


@pytest.mark.drill
def test_a_zone_and_a_range_are_added(running):
    cluster = running("ha", network={"zones": 2})
    before = cluster.machines()
    with watched(cluster, "a zone and a range added") as result:
        network = {"zones": [A, B], "additionalZones": [C], "additionalCidrs": [RANGE]}
        cluster.up_as_foretold(network=network)
        cluster.up(
            nodeGroups={"workers": {"minSize": 3, "maxSize": 300}, "far": {"minSize": 1, "zones": [C]}}
        )
    result.assert_unharmed(PLANNED_SECONDS)
    after = cluster.machines()
    assert all(machines <= after[group] for group, machines in before.items())
    (third,), (new,) = after["nodes-workers"] - before["nodes-workers"], after["nodes-far"]
    assert IPv4Address(cluster.address(third)) in IPv4Network(RANGE)
    assert cluster.nodes()[new]["metadata"]["labels"]["topology.kubernetes.io/zone"] == C
    serve = ("sh", "-c", f"{TELLS_CALLER}; chmod +x who; httpd -f -p 0.0.0.0:8080 -h /w")
    hosts = {"old": min(before["nodes-workers"]), "new": new}
    pods = {
        name: start(cluster, workloads.pod(name, cluster.address(id), *serve)) for name, id in hosts.items()
    }
    assert IPv4Address(pods["new"]) in IPv4Network(RANGE)

    def seen_as(source, target):
        asked = ("wget", "-qO-", "-T3", f"http://{pods[target]}:8080/cgi-bin/who")
        return cluster.kubectl("exec", source, "--", *asked, check=False).stdout.strip()

    eventually(
        "pods to see each other",
        lambda: (seen_as("old", "new"), seen_as("new", "old")) == tuple(pods.values()),
        60,
    )
    cluster.assert_settled()
    cluster.configure(network={"additionalCidrs": None}, nodeGroups={"workers": {"maxSize": 4}})
    assert f"can't lose {RANGE}" in cluster.pulumi("preview", check=False).stdout
    cluster.configure(network=network)


def test_names_that_are_not_the_counts_zones_are_refused(running):
    cluster = running("single", network={"zones": 2})
    cluster.configure(network={"zones": [A, C]})
    assert f"names {C} where the cluster has {B}" in cluster.pulumi("preview", check=False).stdout
    cluster.configure(network={"zones": 2})


@pytest.fixture(scope="module")
def behind_a_proxy(rehearsal):
    rehearsal.begin("dev", *HARSH)
    rehearsal.sandbox("sites", "by-proxy")
    with (rehearsal.folder / "proxy.log").open("w") as log:
        proxy = rehearsal.spawn(sys.executable, company.__file__, 3128, PASSWORD, HOOK, stdout=log)
    server = {"server": f"http://{company.WEBHOOK}/{HOOK}"}
    hook = {"apiVersion": "v1", "kind": "Config", "current-context": "a"}
    hook |= {
        "clusters": [{"name": "a", "cluster": server}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    }
    login = {"username": "robot", "password": {"secret": "harbor"}}
    scheduler = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    rehearsal.configure(
        egressProxy={"url": f"http://{OPERATOR}:3128"},
        registries={company.REGISTRY: {"server": f"http://{company.REGISTRY}", "auth": login}},
        kubeApiServer={"configFiles": {"authentication-token-webhook-config-file": {"secret": "authn"}}},
        kubeScheduler={"configFiles": {"config": scheduler}},
        kubelet={"protectKernelDefaults": True},
        etcd={"options": {"election-timeout": 2500}},
        coreDns={"replicas": 3, "stubDomains": {"corp.example.com": ["10.0.0.2"]}},
        nodeGroups={"workers": {"volumes": {"images": {"size": 2, "path": "/var/lib/containerd"}}}},
    )
    for name, value in (("harbor", "a-former-sesame"), ("authn", yaml.safe_dump(hook))):
        set_secret(rehearsal, name, value)
    rehearsal.up()
    yield rehearsal
    proxy.terminate()


def set_secret(cluster, name, value):
    cluster.run(
        "pulumi",
        "config",
        "set",
        "--stack",
        cluster.stack,
        "--secret",
        "--path",
        f"secrets.{name}",
        stdin=value,
    )


def test_it_boots_through_the_proxy_alone(behind_a_proxy):
    cluster, worker = behind_a_proxy, behind_a_proxy.machine("nodes-workers")
    assert cluster.is_whole()
    assert {"dl.k8s.io", "registry.k8s.io"} <= set((cluster.folder / "proxy.log").read_text().split())
    direct = "import socket; socket.create_connection(('dl.k8s.io', 443), 3)"
    assert "timed out" in cluster.on(worker, "python3", "-c", direct, check=False).stderr
    assert (
        "ext4"
        in cluster.on(worker, "findmnt", "--source=/dev/xvdh", "--mountpoint=/var/lib/containerd").stdout
    )


def test_the_webhook_logs_a_visitor_in(behind_a_proxy):
    config = yaml.safe_load(behind_a_proxy.outputs()["kubeconfig"])
    config["users"][0]["user"] = {"token": "visitor"}
    assert "a-visitor" in with_kubeconfig(behind_a_proxy, yaml.safe_dump(config), "auth", "whoami").stdout


def test_a_new_password_reaches_the_nodes_in_place(behind_a_proxy):
    cluster, before = behind_a_proxy, behind_a_proxy.machines()
    pod = workloads.pod("private", cluster.address(cluster.machine("nodes-workers")), "sleep", "600")
    pod["spec"]["containers"][0]["image"] = f"{company.REGISTRY}/library/{workloads.IMAGE}"
    cluster.apply(pod)
    eventually("a refusal", lambda: "401" in json.dumps(cluster.get("pod/private")["status"]))
    cluster.kubectl("delete", "pod/private")
    set_secret(cluster, "harbor", PASSWORD)
    assert "sesame" not in cluster.pulumi("preview", "--diff").stdout + cluster.up()
    assert cluster.machines() == before
    start(cluster, pod)


def test_no_secret_is_in_user_data_or_any_output(behind_a_proxy):
    cluster, ec2 = behind_a_proxy, behind_a_proxy.aws("ec2")
    texts = [cluster.pulumi("stack", "export").stdout, json.dumps(cluster.outputs())]
    texts.append(json.dumps(cluster.get("pods,configmaps", "--all-namespaces")))
    for machine in set().union(*cluster.machines().values()):
        encoded = ec2.describe_instance_attribute(InstanceId=machine, Attribute="userData")["UserData"][
            "Value"
        ]
        texts += [base64.b64decode(encoded).decode(), cluster.run("keelson", "logs", machine).stdout]
    assert [text[:80] for text in texts if "sesame" in text] == []
    source, proxy = f"s3://{cluster.outputs()['bucket']}/secrets", f"https_proxy=http://{OPERATOR}:3128"
    copy = ("env", proxy, "aws", "s3", "cp", "--region=eu-west-1")
    worker = cluster.machine("nodes-workers")
    assert PASSWORD in cluster.on(worker, *copy, f"{source}/harbor", "-").stdout
    assert "403" in cluster.on(worker, *copy, f"{source}/authn", "-", check=False).stderr


def test_a_policy_that_nothing_enforces_is_reported(behind_a_proxy):
    cluster = behind_a_proxy
    assert "NetworkPolicy" not in cluster.run("keelson", "status").stdout
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"}}
    cluster.apply(policy | {"spec": {"podSelector": {}}})
    assert "addons.networkPolicy.enabled" in cluster.run("keelson", "status").stdout
    assert [check for check, result in verify(cluster)[1].items() if result == "FAILED"] == ["NetworkPolicy"]
