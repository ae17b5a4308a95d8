"""examples/own-network: a program's own VPC, node group and load balancer, from `up` to `destroy`."""

import shutil
import sys

import pytest

from tests.cluster.rehearsal import ROOT, eventually
from tests.cluster.workloads import pod

pytestmark = [pytest.mark.machines, pytest.mark.long]

FETCH = "import requests, sys; print(requests.get(sys.argv[1] + '/hostname', timeout=3).text)"


def serving_pod(rehearsal):
    """Return the name of the pod that answers through the program's load balancer."""
    url = rehearsal.outputs()["url"]
    return eventually(
        url, lambda: rehearsal.run(sys.executable, "-c", FETCH, url, check=False).stdout.strip()
    )


def test_the_example_with_its_own_network_serves_rolls_and_goes(rehearsal):
    rehearsal.begin("dev")
    example, program = ROOT / "examples/own-network", rehearsal.project / "__main__.py"
    shutil.copy(example / "__main__.py", program)
    shutil.copy(example / "Pulumi.demo.yaml", rehearsal.stack_file)
    master, web = "web-master-0", "web-nodes-web"

    rehearsal.pulumi("preview")
    rehearsal.up()
    first_pod, before = serving_pod(rehearsal), rehearsal.machines()
    assert first_pod.startswith("web-")
    assert before.keys() == {master, web}
    assert (
        len(rehearsal.aws("ec2").describe_vpcs(Filters=[{"Name": "is-default", "Values": ["false"]}])["Vpcs"])
        == 1
    )
    rehearsal.assert_settled()

    program.write_text(program.read_text().replace("max_size=3,", 'max_size=3, kubelet={"maxPods": 50},'))
    rehearsal.up()
    after = rehearsal.machines()
    assert (after[master], after[web] & before[web]) == (before[master], set())
    assert rehearsal.kubelet_config(rehearsal.machine(web))["maxPods"] == 50
    assert serving_pod(rehearsal) != first_pod

    whole = program.read_text()
    program.write_text(whole.partition("# The node group.")[0])
    node = rehearsal.nodes()[rehearsal.machine(web)]["metadata"]["name"]
    rehearsal.apply(pod("slow-to-stop", node, "sleep", "1d", terminationGracePeriodSeconds=8))
    rehearsal.kubectl("wait", "--for=condition=Ready", "pod/slow-to-stop")
    assert f"node {node}: draining" in rehearsal.up()
    assert rehearsal.machines() == {master: before[master]}
    assert rehearsal.is_whole()

    program.write_text(whole)
    rehearsal.up()
    assert "draining" not in rehearsal.pulumi("destroy", "--yes", "--skip-preview", seconds=900).stdout
    assert rehearsal.machines() == {}
