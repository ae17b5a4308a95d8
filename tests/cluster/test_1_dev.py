"""The life of the dev stack, from `pulumi up` to `pulumi destroy`. The tests run in this order."""

import json
import re
import textwrap
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from pulumi_keelson.render.documents import to_yaml
from pulumi_keelson.render.kubelet import kubelet_config
from pulumi_keelson.spec.findings import ConfigError
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.topology import node_groups
from tests.cluster import workloads
from tests.cluster.rehearsal import eventually, is_ready
from tests.spec.kubelet_samples import kubelet_sample

pytestmark = [pytest.mark.machines, pytest.mark.long]

KUBELET_SEEDS = range(160)


@pytest.fixture(scope="module")
def dev(rehearsal):
    rehearsal.begin("dev")
    rehearsal.up()
    return rehearsal


@pytest.fixture(scope="module")
def there_before():
    """What the account held before the stack, by kind."""
    return {}


def workers(dev):
    return sorted(dev.machines()["nodes-workers"])


def master_count(dev):
    return dev.settings.get("masters", {}).get("count", 1)


def python_on(dev, instance, script):
    """Runs with the agent's modules and credentials, as whoever took over that machine could."""
    prelude = """
        import sys, awscli
        sys.path.insert(0, "/opt/keelson-agent.pyz")
        from keelson_agent.agent import kube, main
        from keelson_agent.agent.trust import certificates, issuing
        from keelson_agent.protocol import layout
        from keelson_agent.protocol.settings import read_settings
        settings = read_settings(open(layout.SETTINGS_FILE).read())
        machine = main.Machine(settings, main.Identity.discover())
        machine.refresh()
    """
    return dev.on(instance, "python3", "-c", textwrap.dedent(prelude) + textwrap.dedent(script), check=False)


def test_up_returns_with_every_node_ready(dev):
    nodes = dev.nodes()
    assert len(nodes) == master_count(dev) + 2
    assert all(map(is_ready, nodes.values()))
    assert {id: node["metadata"]["name"] for id, node in nodes.items()} == {
        id: dev.address(id) for id in nodes
    }
    coredns = dev.get("deployment/coredns", "--namespace", "kube-system")
    assert coredns["spec"]["template"]["spec"]["priorityClassName"] == "system-cluster-critical"
    assert coredns["status"]["readyReplicas"] == 2


@pytest.fixture(scope="module")
def aged(dev):
    """Gives the master certificates near their end. The tests in between give its agent time to notice."""
    script = """
        from datetime import timedelta
        from cryptography.hazmat.primitives.serialization import load_pem_private_key
        certificates.CLOCK_SKEW, certificates.LIFETIME = timedelta(days=360), timedelta(days=5)
        for profile in issuing.etcd_profiles(machine) + issuing.api_profiles(machine):
            key = load_pem_private_key(profile.key_file.read_bytes(), None).public_key()
            issuing.write(profile.certificate_file, issuing.sign_here(machine, profile, key))
        print(issuing.earliest_expiry())
    """
    return datetime.fromisoformat(python_on(dev, dev.machine("master-0"), script).stdout.strip())


@pytest.mark.usefixtures("aged")
def test_a_pod_reaches_another_node_by_service_name_with_logs_and_exec(dev):
    first, second = map(dev.address, workers(dev))
    serve = "mkdir /www; echo hello >/www/index.html; echo serving; exec httpd -f -p 8080 -h /www"
    dev.apply(
        workloads.pod("server", first, "sh", "-c", serve),
        workloads.service("server"),
        workloads.pod("client", second, "sleep", "3600"),
    )
    dev.kubectl("wait", "--for=condition=Ready", "pod/server", "pod/client", "--timeout=120s")

    def fetched():
        return dev.kubectl("exec", "client", "--", "wget", "-qO-", "-T3", "http://server", check=False).stdout

    assert eventually("the Service to answer", fetched, 30) == "hello\n"
    assert dev.kubectl("logs", "server").stdout == "serving\n"


def test_a_kubelet_setting_reaches_the_node(dev):
    assert dev.kubelet_config(workers(dev)[0])["kubeAPIQPS"] == 20


def test_a_second_up_changes_nothing(dev):
    before = dev.machines()
    dev.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    assert dev.machines() == before


def test_a_worker_cannot_connect_to_etcd(dev):
    master = dev.machine("master-0")

    def connects(source, port):
        script = f"import socket; socket.create_connection(({dev.address(master)!r}, {port}), 2)"
        return dev.on(source, "python3", "-c", script, check=False).returncode == 0

    worker = workers(dev)[0]
    assert [connects(worker, port) for port in (6443, 2379, 2380)] == [True, False, False]
    assert [connects(master, port) for port in (2379, 2380)] == [True, True]


def test_a_worker_cannot_read_a_ca_key(dev):
    read = 'print(machine.bucket.text(layout.AUTHORITY_KEYS["kubernetes"]))'
    assert "PRIVATE KEY" in python_on(dev, dev.machine("master-0"), read).stdout
    assert "AccessDenied" in python_on(dev, workers(dev)[0], read).stderr


def test_a_worker_cannot_write_another_nodes_status(dev):
    worker, other = workers(dev)

    def write_as(instance, name):
        key = f'layout.report(machine.group["roleId"], {instance!r}, {name!r})'
        return python_on(dev, worker, f"machine.bucket.write({key}, {{'phase': 'ready'}})")

    # Later tests need its own status as its agent wrote it.
    assert write_as(worker, "beside-the-status").returncode == 0
    assert "AccessDenied" in write_as(other, "status").stderr


@pytest.mark.parametrize(
    "client",
    ["kube.as_kubelet()", "kube.Api(kube.PROXY_URL, token=machine.require(layout.JOIN_TOKEN)['token'])"],
    ids=["as its kubelet", "with the join token"],
)
def test_a_worker_cannot_get_a_certificate_in_another_nodes_name(dev, client):
    worker, other = workers(dev)

    def ask_for(instance):
        script = f"""
            profile = certificates.kubelet_client({dev.address(instance)!r})
            key = certificates.new_key()
            print(issuing.ask_masters(machine, {client}, issuing.CLIENT_SIGNER, profile, key))
        """
        return python_on(dev, worker, script)

    assert "BEGIN CERTIFICATE" in ask_for(worker).stdout
    refusal = ask_for(other).stderr
    # The API server's admission stops a kubelet before the masters see its request.
    assert (
        "can only create a node CSR" if "as_kubelet" in client else "does not vouch for this key"
    ) in refusal


def test_a_pod_cannot_get_the_nodes_credentials(dev):
    worker = workers(dev)[0]
    host = dev.on(worker, "printenv", "AWS_EC2_METADATA_SERVICE_ENDPOINT").stdout.split("/")[2]
    node = dev.address(worker)
    dev.apply(
        workloads.pod("inside", node, "sleep", "600"),
        workloads.pod("host", node, "sleep", "600", hostNetwork=True),
    )
    dev.kubectl("wait", "--for=condition=Ready", "pod/inside", "pod/host", "--timeout=120s")

    def answer(pod, request):
        text = f"{request} HTTP/1.0\r\nX-aws-ec2-metadata-token-ttl-seconds: 60\r\n\r\n"
        # The last word tells a server's silence from a command that didn't run.
        send = '(printf %s "$1"; sleep 2) | timeout 4 nc "$2" 80; echo ended'

        def ran():
            done = dev.kubectl("exec", pod, "--", "sh", "-c", send, "send", text, host, check=False)
            print(done.stderr, end="")
            return done.stdout.endswith("ended\n") and done.stdout

        return eventually(f"a command to run in the pod {pod}", ran, 30).removesuffix("ended\n")

    eventually(
        "a token on the host's network", lambda: " 200 " in answer("host", "PUT /latest/api/token"), 30
    )
    assert answer("inside", "PUT /latest/api/token") == ""
    assert " 401 " in answer("inside", "GET /latest/meta-data/iam/security-credentials/")
    dev.kubectl("delete", "pods", "--all")


def test_a_third_worker_joins_only_while_the_masters_api_rule_exists(dev):
    ec2 = dev.aws("ec2")
    (rule,) = (
        r
        for r in ec2.describe_security_group_rules()["SecurityGroupRules"]
        if r.get("Description") == "the API, for nodes"
    )
    before = set(workers(dev))
    ec2.revoke_security_group_ingress(
        GroupId=rule["GroupId"], SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]]
    )
    dev.pulumi("config", "set", "--path", "nodeGroups.workers.minSize", "3")
    dev.pulumi("config", "set", "--path", "timeouts.bootSeconds", "60")
    report = dev.up(succeeds=False).partition("Diagnostics:")[2]
    (third,) = set(workers(dev)) - before
    assert f"({third}, {dev.address(third)})" in report
    assert "Its failing step: reach the API" in report
    assert "Its log:" in report
    assert "Traceback" not in report
    assert third not in dev.nodes()

    dev.pulumi("config", "rm", "timeouts")
    dev.pulumi("up", "--yes", "--skip-preview", "--refresh", seconds=900)  # puts the rule back
    assert set(workers(dev)) == before | {third}
    assert dev.is_whole()
    # Repair held off while the workers were cut off, and the status says so until its next look.
    eventually("a clean status", dev.reports_healthy, 60)


def test_certificates_renew_with_no_up(dev, aged):
    script = """
        import ssl
        from cryptography import x509
        served = x509.load_pem_x509_certificate(ssl.get_server_certificate(("127.0.0.1", 6443)).encode())
        print(min(issuing.earliest_expiry(), served.not_valid_after_utc.isoformat()))
    """

    def renewed():
        expiry = datetime.fromisoformat(python_on(dev, dev.machine("master-0"), script).stdout.strip())
        return expiry - aged > timedelta(days=300)

    eventually("the master to renew and serve its certificates", renewed)


def test_status_shows_machines_members_a_scheduled_backup_and_the_expiry(dev):
    status = dev.run("keelson", "status").stdout
    assert all(instance in status for ids in dev.machines().values() for instance in ids)
    assert re.search(r"^main +master-\d +leader$", status, re.MULTILINE)
    assert re.search(r"^Last backup: \d+T\d+Z\.db\nEarliest expiry: \d{4}-", status, re.MULTILINE)


def test_etcd_is_defragmented(dev):
    script = """
        from keelson_agent.agent.etcd import defragment, etcdctl
        client = etcdctl.Client("main")
        for _ in range(100):
            client.call("put", "filler", "x" * 100_000)
        client.call("del", "filler")
        client.call("compaction", "--physical", str(client.status()["header"]["revision"]))
        client.call("put", "filler", "")  # pages are freed with the next write
        defragment.WORTHWHILE_BYTES = 1 << 20
        before = client.status()["dbSize"]
        for _ in range(20):
            defragment.defragment(machine)
            if client.status()["dbSize"] < before / 2:
                break
        print(before, client.status()["dbSize"])
    """
    before, after = map(int, python_on(dev, dev.machine(dev.etcd_leader()), script).stdout.split())
    assert after < before / 2


def test_labels_taints_and_sizes_change_in_place_and_budgets_hold(dev):
    before = dev.machines()
    group = {"labels": {"node-role.kubernetes.io/web": "", "team": "a"}, "taints": ["a=b:PreferNoSchedule"]}
    dev.up(nodeGroups={"workers": group | {"minSize": 3, "maxSize": 5}})
    node = dev.nodes()[workers(dev)[0]]
    assert group["labels"].items() <= node["metadata"]["labels"].items()
    assert node["spec"]["taints"] == [{"key": "a", "value": "b", "effect": "PreferNoSchedule"}]
    assert dev.machines() == before

    dev.apply(*workloads.guarded_service("pinned", replicas=1, min_available=1))
    dev.kubectl("rollout", "status", "deployment/pinned", "--timeout=120s")
    host = dev.get("pods", "--selector", "app=pinned")["items"][0]["spec"]["nodeName"]
    (victim,) = (worker for worker in workers(dev) if dev.address(worker) == host)
    plain = {"workers": {"labels": None, "taints": None}}
    report = dev.up(succeeds=False, replace=[victim], timeouts={"drainSeconds": 8}, nodeGroups=plain)
    assert "The disruption budget pinned needs 1 healthy pods" in report.partition("Diagnostics:")[2]
    assert not dev.nodes()[victim]["spec"].get("unschedulable")

    dev.kubectl("delete", "deployment,poddisruptionbudget", "pinned")
    dev.up(timeouts=None)
    assert before["nodes-workers"] - set(workers(dev)) == {victim}
    assert len(workers(dev)) == 3
    for node in map(dev.nodes().get, workers(dev)):
        assert "team" not in node["metadata"]["labels"]
        assert "taints" not in node["spec"]


def accepted_kubelet_configs():
    for seed in KUBELET_SEEDS:
        settings = kubelet_sample(seed)
        # What these do depends on the host's cgroup version, which the sandbox's machines share.
        if settings.keys() & {"failCgroupV1", "singleProcessOOMKill"}:
            continue
        group = {"workers": {"machineType": "m6i.large", "kubelet": settings}}
        values = {
            "aws:region": "eu-west-1",
            "keelson:kubernetesVersion": "1.34.3",
            "keelson:nodeGroups": group,
        }
        try:
            spec = load_config(values, "dev").spec
        except ConfigError:
            continue
        yield settings, kubelet_config(spec, node_groups(spec)[0])


def test_the_real_kubelet_starts_with_what_keelson_accepts(dev):
    samples = list(accepted_kubelet_configs())
    assert len(samples) >= 40
    control = samples[0][1] | {"imageGCHighThresholdPercent": 70, "imageGCLowThresholdPercent": 80}
    configs = [to_yaml(config) for config in (control, *(config for _, config in samples))]
    script = Path(__file__).with_name("try_kubelets.py").read_text()
    tried = dev.on(workers(dev)[0], "python3", "-c", script, stdin=json.dumps(configs), seconds=900)
    refused, *failures = json.loads(tried.stdout)
    assert "imageGCLowThresholdPercent" in refused
    stopped = [
        f"{sample[0]}: {failure}" for sample, failure in zip(samples, failures, strict=True) if failure
    ]
    assert not stopped, "\n".join(stopped)


def test_up_succeeds_after_a_worker_is_killed(dev):
    dev.sandbox("fault", "kill", workers(dev)[0])  # the one whose kubelet was tried out
    dev.up(timeouts={"destroySeconds": 5})  # so that the next test's blocked destroy gives up soon


def test_destroy_names_what_is_foreign_and_then_leaves_only_the_backups(dev, there_before):
    outputs, ec2 = dev.outputs(), dev.aws("ec2")
    subnet = ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [outputs["vpcId"]]}])["Subnets"][0][
        "SubnetId"
    ]
    # What a cloud controller makes for a Service, and something that a colleague made.
    owned = [{"Key": f"kubernetes.io/cluster/{dev.stack}", "Value": "owned"}]
    group = ec2.create_security_group(GroupName="k8s-elb", Description="Service", VpcId=outputs["vpcId"])[
        "GroupId"
    ]
    ec2.create_tags(Resources=[group], Tags=owned)
    dev.aws("elbv2").create_load_balancer(
        Name="service", Type="network", Subnets=[subnet], SecurityGroups=[group], Tags=owned
    )
    foreign = ec2.create_network_interface(SubnetId=subnet, Description="a database")["NetworkInterface"][
        "NetworkInterfaceId"
    ]

    blocked = dev.pulumi("destroy", "--yes", "--skip-preview", check=False, seconds=900)
    assert blocked.returncode
    assert f"{foreign}: a network interface of a database" in blocked.stdout.partition("Diagnostics:")[2]
    ec2.delete_network_interface(NetworkInterfaceId=foreign)
    dev.pulumi("destroy", "--yes", "--skip-preview", seconds=900)

    status = dev.status()
    assert status["instances"] == []
    assert len(status["inventory"].pop("snapshots")) == master_count(dev)
    buckets = sorted([*there_before.get("buckets", []), outputs["backupBucket"]])
    assert status["inventory"] == there_before | {"buckets": buckets}
    keys = json.load(dev.aws("s3").get_object(Bucket=outputs["backupBucket"], Key="keys.json")["Body"])
    assert keys["authorities"]["kubernetes"]["certificate"] == outputs["certificateAuthority"]
