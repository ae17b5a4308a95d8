"""Measures the CPU time of a worker's boot, with the present code and with version 1's."""

import json
import time
from statistics import median

from pulumi_keelson.protocol import layout, nodes

from .figures import Figure, Unmeasured, say
from .sandbox import Sandbox, stack_config
from .version_1 import version_1

ROUNDS = 3
SETTLE_SECONDS = 90  # for the masters to keep the software, where the stack asks for that
BOOT_SECONDS = 300


def measure(sandbox: Sandbox) -> list[Figure]:
    with version_1(sandbox, "dev") as config:
        before = _median_boot(sandbox, config, "version 1")
    now = _median_boot(sandbox, stack_config("dev"), "the present code")
    return [Figure("a worker's boot: CPU", now, "version 1's", before, "s", 0.7)]


def _median_boot(sandbox: Sandbox, config: dict[str, object], code: str) -> float:
    sandbox.restart()
    say(f"bringing dev up with {code}")
    sandbox.configure("dev", config | {"keelson:nodeGroups": {"workers": {"maxSize": 1 + ROUNDS}}})
    sandbox.up()
    time.sleep(SETTLE_SECONDS)
    boots = [_boot_one_more(sandbox) for _ in range(ROUNDS)]
    say(f"its boots took {', '.join(f'{seconds:.1f}' for seconds in boots)} s")
    return median(boots)


def _boot_one_more(sandbox: Sandbox) -> float:
    """Add a worker, and return all the CPU time that it has used once it is Ready and runs kube-proxy."""
    workers = sandbox.instances({layout.ROLE_TAG: "worker"})
    group = next(tag["Value"] for tag in workers[0]["Tags"] if tag["Key"] == "aws:autoscaling:groupName")
    sandbox.client("autoscaling").set_desired_capacity(
        AutoScalingGroupName=group, DesiredCapacity=len(workers) + 1
    )
    known = {one["InstanceId"] for one in workers}
    deadline = time.monotonic() + BOOT_SECONDS
    while not (new := _serving_workers(sandbox) - known):
        if time.monotonic() > deadline:
            raise Unmeasured(f"Waited {BOOT_SECONDS} s for a new worker to run kube-proxy.")
        time.sleep(1)
    read = "cat /sys/fs/cgroup/cpuacct/cpuacct.usage 2>/dev/null || grep usage_usec /sys/fs/cgroup/cpu.stat"
    *label, amount = sandbox.command("exec", new.pop(), "--", "sh", "-c", read).split()
    return int(amount) / (1e6 if label else 1e9)


def _serving_workers(sandbox: Sandbox) -> set[str]:
    listing = ["kubectl", "get", "nodes,pods", "--namespace=kube-system", "--output=json"]
    items = json.loads(sandbox.run(listing))["items"]
    ready = [item for item in items if nodes.is_ready(item)]
    proxied = {
        item["spec"]["nodeName"] for item in ready if item["metadata"]["name"].startswith("kube-proxy")
    }
    return {
        str(nodes.instance_id(item))
        for item in ready
        if item["metadata"]["name"] in proxied
        and "node-role.kubernetes.io/control-plane" not in item["metadata"]["labels"]
    }
