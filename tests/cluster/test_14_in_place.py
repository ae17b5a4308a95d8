"""Drills: changes that reach the running machines, with none replaced."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from random import Random

import pytest

from pulumi_keelson.protocol import layout
from tests.cluster import kubelet_samples, workloads
from tests.cluster.rehearsal import ROOT, eventually, merged
from tests.cluster.test_3_changes import BROKEN, MASTERS, THREE_MASTERS, kill
from tests.cluster.watch import PLANNED_SECONDS, watched

pytestmark = [pytest.mark.machines, pytest.mark.long]

IN_PLACE = {"updates": {"inPlace": True}}
# A leader exits when it can't renew its lease at its own machine's API server.
WITH_THE_API_SERVER = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
CHANGES = [
    {"kubelet": {"kubeAPIQPS": 25, "imageGCHighThresholdPercent": 90}},
    {"kubelet": {"kubeAPIQPS": None, "maxPods": 60}},
    {"kubelet": {"cpuManagerPolicy": "static"}},
    {"kubelet": {"podPidsLimit": 4096, "cpuManagerPolicy": None}},
    {"kubelet": {"topologyManagerPolicy": "best-effort"}},
    {"containerd": {"max_concurrent_downloads": 6}},
    {"security": {"auditLog": {"enabled": True}}},
    {"security": {"auditLog": {"enabled": False}}, "kubeScheduler": {"extraArgs": {"v": "3"}}},
    {"kubernetesVersion": "1.34.11"},
]


@pytest.fixture
def ha(running):
    return running("ha", **THREE_MASTERS, **IN_PLACE)


def containers(cluster):
    """Return the ids of each pod's containers, by its name and node. Those of gone nodes linger a while."""
    nodes = {node["metadata"]["name"] for node in cluster.nodes().values()}
    return {
        (pod["metadata"]["name"], pod["spec"].get("nodeName")): [
            found.get("containerID") for found in pod["status"].get("containerStatuses", [])
        ]
        for pod in cluster.get("pods", "--all-namespaces")["items"]
        if pod["spec"].get("nodeName") in nodes
    }


@contextmanager
def in_place(cluster, drill, may_restart=()):
    """No machine may be replaced meanwhile, and no pod restarted unless its name begins as one of these."""
    machines = cluster.machines()
    with watched(cluster, drill) as result:
        before = containers(cluster)
        yield
        after = containers(cluster)
    result.assert_unharmed(PLANNED_SECONDS)
    assert result.acknowledged == result.attempts, "an API server stopped before its clients had moved away"
    assert cluster.machines() == machines
    restarted = {name for (name, node), ids in before.items() if after.get((name, node)) != ids}
    assert [name for name in restarted if not name.startswith(may_restart)] == []


def of_workers(kubelet):
    return {"nodeGroups": {"workers": {"kubelet": kubelet}}}


def assert_workers_run(cluster, kubelet):
    for worker in cluster.machines()["nodes-workers"]:
        running = cluster.kubelet_config(worker)
        assert merged(running, kubelet) == running


@contextmanager
def with_another_agent(cluster, folder, statement):
    """Within it, Keelson is a release whose agent also runs this statement as it starts."""
    shutil.copytree(ROOT / "components", folder / "pulumi_keelson")
    with (folder / "pulumi_keelson/agent/main.py").open("a") as file:
        file.write(f"\n{statement}\n")
    present = cluster.env
    cluster.env = present | {"PYTHONPATH": str(folder)}
    try:
        yield
    finally:
        cluster.env = present


def test_kubelet_settings_that_need_only_a_restart(ha):
    with in_place(ha, "a kubelet setting, in place"), ha.foretold({"kubelet": kubelet_samples.RESTART}):
        assert "workers: restart (after a drain" in ha.pulumi("preview").stdout
        ha.up()
    assert_workers_run(ha, kubelet_samples.RESTART)
    ha.assert_settled()
    # Room for more pods takes more prefixes, and so new machines.
    ha.settings = ha.settings | {"kubelet": {"maxPods": kubelet_samples.RESTART["maxPods"]}}
    ha.up()


def test_a_cpu_manager_policy(ha):
    with in_place(ha, "a CPU-manager policy, in place", ("guarded", "coredns")):
        ha.up_as_foretold(**of_workers({"cpuManagerPolicy": "static"}))
    for worker in ha.machines()["nodes-workers"]:
        assert '"static"' in ha.on(worker, "cat", "/var/lib/kubelet/cpu_manager_state").stdout
    ha.up(**of_workers(None))


def test_an_api_server_flag(ha):
    def other_pods():
        pods = ha.get(
            "pods", "--namespace=kube-system", "--selector=tier=control-plane,component!=kube-apiserver"
        )
        return {pod["metadata"]["uid"] for pod in pods["items"]}

    before = other_pods()
    with in_place(ha, "an API-server flag, in place", WITH_THE_API_SERVER):
        ha.up_as_foretold(kubeApiServer={"extraArgs": {"event-ttl": "3h"}})
    assert other_pods() == before
    assert {ha.api_server_flags(master)["event-ttl"] for master in MASTERS} == {"3h"}


def test_a_patch_upgrade(ha):
    """The sandbox serves one build for every patch of a minor, so the kubelets' own version can't show it."""

    def kubelets():
        program = "readlink /proc/$(systemctl show --property=MainPID --value kubelet)/exe"
        return {ha.on(machine, "sh", "-c", program).stdout for machine in ha.nodes()}

    before = kubelets()
    with in_place(ha, "a patch upgrade, in place", ("kube-",)):
        ha.up_as_foretold(kubernetesVersion="1.34.12")
    system = ha.get("pods", "--namespace=kube-system", "--selector=tier=control-plane")["items"]
    assert {pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in system} == {"v1.34.12"}
    assert len(kubelets() - before) == 1 and kubelets().isdisjoint(before)


def test_a_setting_that_breaks_the_kubelet_undoes_itself_with_the_operator_gone(ha):
    good = ha.settings
    # No check of the config can know that a port is taken, and the kubelet exits if this one is.
    for worker in ha.machines()["nodes-workers"]:
        ha.on(worker, "systemd-run", "--working-directory=/srv", "python3", "-m", "http.server", "10999")
    with in_place(ha, "a setting breaks the kubelet, and is undone"):
        ha.configure(**of_workers({"readOnlyPort": 10999}))
        up = ha.start_up()
        eventually("the first worker's turn", lambda: "restart, for kubelet" in ha.log.read_text(), 300)
        eventually("it to begin", lambda: "changing" in ha.run("keelson", "status", check=False).stdout)
        kill(up)
        eventually(
            "it to be undone",
            lambda: "ready; has undone" in ha.run("keelson", "status", check=False).stdout,
            400,
        )
        ha.pulumi("cancel", "--yes")
        assert "has gone back to its former settings" in ha.up(succeeds=False)
        assert ha.run("keelson", "status", check=False).stdout.count("has undone") == 1
        ha.settings = good
        ha.up()
    ha.run("keelson", "status")


def test_a_flag_that_breaks_the_api_server_undoes_itself(ha):
    good = ha.settings
    with in_place(ha, "a flag breaks an API server, and is undone", WITH_THE_API_SERVER):
        report = ha.up(succeeds=False, **BROKEN).partition("Diagnostics:")[2]
        assert "has gone back to its former settings" in report
        assert "cors-allowed-origins" in report
        ha.settings = good
        ha.up()


def test_an_agent_upgrade(ha, tmp_path):
    def agents():
        listed = ha.aws("s3").list_objects_v2(Bucket=ha.outputs()["bucket"], Prefix=layout.AGENT)
        return [found["Key"] for found in listed["Contents"] if found["Key"].endswith(".pyz")]

    def runs_the_new_one(machine):
        return ha.on(machine, "test", "-e", "/run/upgraded", check=False).returncode == 0

    with (
        with_another_agent(ha, tmp_path / "broken", "raise SystemExit('a broken release')"),
        in_place(ha, "a broken agent, which is undone"),
    ):
        assert "a broken release" in ha.up(succeeds=False, timeouts={"bootSeconds": 150})
    with with_another_agent(ha, tmp_path / "next", "open('/run/upgraded', 'w').close()"):
        with in_place(ha, "an agent upgrade, in place"):
            ha.up(timeouts=None)
        assert all(runs_the_new_one(one) for group in ha.machines().values() for one in group)
        assert len(agents()) == 2, "the masters' defaults still launch the former one"
        ha.sandbox("fault", "kill", lost := ha.machine("master-1"))
        eventually(
            "a successor", lambda: ha.machines().get("master-1", {lost}) != {lost} and ha.is_whole(), 400
        )
        assert runs_the_new_one(ha.machine("master-1")), "it did not catch up"
        eventually("its boot to end", ha.reports_healthy)
        ha.assert_settled()
    ha.up()


def test_a_new_evicting_taint_goes_node_by_node_within_the_budget(running):
    groups = {"workers": {"labels": {"pool": "old"}}, "spare": {"minSize": 1}}
    cluster = running("dev", **IN_PLACE)
    cluster.up(nodeGroups=groups)
    deployment, _, budget = workloads.guarded_service("held", replicas=2, min_available=2)
    deployment["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "old"}
    cluster.apply(deployment, budget)
    cluster.kubectl("rollout", "status", "deployment/held", "--timeout=120s")
    before = {key for key in containers(cluster) if key[0].startswith("held")}
    taint = {"workers": {"taints": ["moving=yes:NoExecute"]}}
    assert "disruption budget held" in cluster.up(False, nodeGroups=taint, timeouts={"drainSeconds": 25})
    assert before <= containers(cluster).keys()
    cluster.kubectl("delete", "poddisruptionbudget/held")
    cluster.up(timeouts=None)
    assert json.dumps([node["spec"] for node in cluster.nodes().values()]).count("moving") == 2
    cluster.kubectl("delete", "deployment/held")
    cluster.up(nodeGroups={"workers": {"taints": None, "labels": {"pool": None}}, "spare": None})


def test_pods_that_no_longer_fit_are_evicted_and_none_fails(running):
    cluster = running("dev", **IN_PLACE)
    cluster.apply(*workloads.guarded_service("many", replicas=8, min_available=1))
    cluster.kubectl("rollout", "status", "deployment/many", "--timeout=180s")
    before = cluster.machines()
    assert "draining" in cluster.up(**of_workers({"maxPods": 4}))
    assert cluster.get("pods", "--all-namespaces", "--field-selector=status.phase=Failed")["items"] == []
    assert cluster.machines() == before
    cluster.kubectl("delete", "deployment/many")
    cluster.up(**of_workers(None))


@pytest.mark.parametrize("samples", ["DRAIN", "REBOOT"])
def test_the_real_kubelet_takes_the_other_fields(running, samples):
    cluster, kubelet = running("dev", **IN_PLACE), getattr(kubelet_samples, samples)
    before = cluster.machines()
    cluster.up_as_foretold(**of_workers(kubelet))
    assert_workers_run(cluster, kubelet)
    cluster.up(**of_workers(None))
    assert cluster.machines() == before


def test_a_changed_machine_equals_a_fresh_one(running):
    cluster, script = running("dev", **IN_PLACE), Path(__file__).with_name("describe_machine.py").read_text()

    def described(machine):
        configz = cluster.kubelet_config(machine)
        return json.loads(cluster.on(machine, "python3", "-c", script).stdout) | configz | {"providerID": ""}

    def both():
        return [described(cluster.machine(group)) for group in ("master-0", "nodes-workers")]

    before = cluster.machines()
    for change in Random(cluster.env.get("KEELSON_TEST_SEED", "1")).sample(CHANGES, 6):
        print(change)
        cluster.up(**change)
    assert cluster.machines() == before
    changed = both()
    for group in ("master-0", "nodes-workers"):
        cluster.sandbox("fault", "reboot", cluster.machine(group))
    eventually("the reboots to begin", lambda: not cluster.reports_healthy())
    eventually("them to end", cluster.reports_healthy, 300)
    rebooted = both()
    cluster.up(replace=sorted(set().union(*before.values())))
    for fresh, *others in zip(both(), changed, rebooted, strict=True):
        assert others == [fresh, fresh]
