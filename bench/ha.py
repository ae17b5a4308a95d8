"""Measures one cluster of the ha stack: its first `up`, a worker's upkeep, and a roll."""

import json
from pathlib import Path
from typing import Any

from pulumi_keelson.protocol import layout

from . import events, kubeadm
from .figures import Figure, Unmeasured, middle_of, say
from .sandbox import Sandbox, stack_config

BOOT_ROUNDS = 3  # one boot's time differs from the next by a sixth
SETTLE_SECONDS, UPKEEP_SECONDS = 20, 180
GROUPS = "keelson:nodeGroups"
SIX = {"minSize": 6, "maxSurge": 3}


class Ha:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.config = sandbox, stack_config("ha")
        self._is_up = False

    def boot(self) -> list[Figure]:
        return middle_of([self._boot_beside_kubeadm() for _ in range(BOOT_ROUNDS)])

    def _first_up(self) -> events.Timeline:
        self.sandbox.restart()
        say("bringing ha up")
        self.sandbox.configure("ha", self.config)
        self.sandbox.create_stack()
        timeline = self.sandbox.up()
        self._is_up = True
        return timeline

    def _boot_beside_kubeadm(self) -> list[Figure]:
        self._is_up = False
        bare = kubeadm.seconds_to_ready(self.sandbox, self.config)
        say(f"bare kubeadm: {bare:.0f} s")
        up = self._first_up()
        nodes = json.loads(self.sandbox.run(["kubectl", "get", "nodes", "--output", "json"]))["items"]
        chain = up.slowest_chain(self.sandbox.resources())
        slow = [f"{step.type.rpartition(':')[2]} {step.seconds:.0f} s" for step in chain if step.seconds >= 1]
        say(f"the providers' slowest chain: {', '.join(slow)}")
        floors = sorted([(bare, "bare kubeadm"), (events.length(chain), "the providers' slowest chain")])
        groups = up.of("autoscaling/group:Group")
        started = max(step.ended for step in groups)
        workers = max(step.ended for step in groups if ":NodeGroup$" in step.urn)
        masters = up.of(":ControlPlaneRoll")[0].ended
        balancer = up.of(":LoadBalancer")[0].ended
        ready = self.sandbox.seconds_to_ready(nodes)
        say(f"Keelson: {ready:.0f} s to all Ready, and {up.seconds:.0f} s in all")
        return [
            Figure("first machine to all Ready, ha", ready, "bare kubeadm", bare, "s", 1.25),
            *(
                Figure(f"all of up, ha, by the {which} floor", up.seconds, name, floor, "s", target)
                for (floor, name), which, target in zip(
                    floors, ("faster", "slower"), (None, 1.3), strict=True
                )
            ),
            Figure("up: the last group starts at", started, "the load balancer is ready", balancer, "s", 1),
            Figure("up: the workers start at", workers, "the masters are up", masters, "s", 1),
        ]

    def upkeep(self) -> list[Figure]:
        worker = self._workers()[0]
        say(f"watching {worker} for {SETTLE_SECONDS + UPKEEP_SECONDS} s")
        program = Path(__file__).with_name("unit_usage.py").read_text()
        arguments = (str(SETTLE_SECONDS), str(UPKEEP_SECONDS), "keelson-agent", "kubelet")
        agent, kubelet = json.loads(
            self.sandbox.command("exec", worker, "--", "python3", "-c", program, *arguments)
        )
        cpu = f"a worker's upkeep: CPU in {UPKEEP_SECONDS} s"
        return [Figure(cpu, agent, "its kubelet", kubelet, "s", 0.1)]

    def roll(self) -> list[Figure]:
        """Time only the roll's own resource, since the rest of an update would flatter the ratio."""
        self._workers()
        self._roll("growing to six workers", SIX, replaced=0)
        one = self._roll("replacing one", SIX, replaced=1, more={"keelson:replace": [self._idle_worker()]})
        six = self._roll("rolling six workers", SIX | {"generation": 1}, replaced=6)
        return [Figure("rolling six workers", six, "replacing one", one, "s", 3.5)]

    def _idle_worker(self) -> str:
        """Return a worker that runs no CoreDNS, so that replacing it is equally quick in every run."""
        listing = ["kubectl", "get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "-o", "json"]
        busy = {pod["status"].get("hostIP") for pod in json.loads(self.sandbox.run(listing))["items"]}
        workers = self.sandbox.instances({layout.ROLE_TAG: "worker"})
        return str(next(found["InstanceId"] for found in workers if found["PrivateIpAddress"] not in busy))

    def _roll(
        self, what: str, group: dict[str, int], replaced: int, more: dict[str, Any] | None = None
    ) -> float:
        say(what)
        before, workers = self._workers(), self.config[GROUPS]["workers"] | group
        self.sandbox.configure("ha", self.config | {GROUPS: {"workers": workers}} | (more or {}))
        timeline = self.sandbox.up()
        if (gone := len(set(before) - set(self._workers()))) != replaced:
            raise Unmeasured(f"{what} took {gone} machines, and should have taken {replaced}.")
        return timeline.of(":NodeRoll")[0].seconds

    def _workers(self) -> list[str]:
        if not self._is_up:
            self._first_up()
        return sorted(found["InstanceId"] for found in self.sandbox.instances({layout.ROLE_TAG: "worker"}))
