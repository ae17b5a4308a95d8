"""Measures the whole `pulumi up` of a kubelet setting that restarts all of the dev stack in place."""

from pulumi_keelson.protocol import layout

from .figures import Figure, Unmeasured, middle_of, say
from .sandbox import Sandbox, stack_config

ROUNDS = 3


def measure(sandbox: Sandbox) -> list[Figure]:
    sandbox.restart()
    say("bringing dev up")
    sandbox.configure("dev", config := stack_config("dev"))
    sandbox.up()

    def machines() -> set[str]:
        return {found["InstanceId"] for found in sandbox.instances()}

    def worker_in_first_subnet() -> str:
        """Return the worker whose successor lands in its own zone. Refilling a zone would slow the floor."""
        workers = sandbox.instances({layout.ROLE_TAG: "worker"})
        groups = sandbox.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
        subnets = max((group.get("VPCZoneIdentifier", "").split(",") for group in groups), key=len)
        return str(min(workers, key=lambda found: subnets.index(found["SubnetId"]))["InstanceId"])

    def seconds_of(what: str, change: dict[str, object], replaced: int) -> float:
        before = machines()
        config.update(change)
        sandbox.configure("dev", config)
        seconds = sandbox.up().seconds
        if (gone := len(before - machines())) != replaced:
            raise Unmeasured(f"{what} took {gone} machines, and should have taken {replaced}.")
        say(f"{what}: {seconds:.0f} s")
        return seconds

    rounds = []
    for number in range(ROUNDS):
        one = seconds_of("replacing one", {"keelson:replace": [worker_in_first_subnet()]}, 1)
        kubelet = config.get("keelson:kubelet", {}) | {"kubeAPIQPS": 60 + number}
        every = seconds_of("restarting all", {"keelson:kubelet": kubelet}, 0)
        rounds.append(
            [Figure("up: a kubelet setting on all of dev", every, "replacing one worker", one, "s", 1)]
        )
    return middle_of(rounds)
