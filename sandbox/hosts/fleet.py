"""Creates and removes networks, machines, volumes and load balancers to match the account."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..errors import SandboxError
from ..world import Instance, TargetHealth, World
from . import loop
from .balancer import Balancer, wiring
from .machine import SHUTDOWN_SECONDS, Machine
from .network import Network
from .system import run, wait_until
from .volumes import Volumes

BOOT_PAUSE_SECONDS = 3  # between two boots of a machine, should it keep failing

log = logging.getLogger(__name__)


class Problems:
    """The daemon's steps that are failing at present. Each is retried, and doesn't block the others."""

    def __init__(self) -> None:
        self.current: dict[str, str] = {}

    @contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.current.get(subject) != str(error):
                log.exception(subject)
            self.current[subject] = str(error)
        else:
            self.current.pop(subject, None)


class Fleet:
    """Everything that the sandbox runs on the host for its account. It is not thread-safe."""

    def __init__(
        self, network: Network, problems: Problems, new_machine: Callable[[Instance, Network], Machine]
    ) -> None:
        loop.nodes_dir().mkdir()
        run("mount", "-n", "-t", "tmpfs", "-o", "mode=700", "tmpfs", loop.nodes_dir())
        self.machines: dict[str, Machine] = {}
        self.volumes = Volumes()
        self.cut_zones: set[str] = set()
        self.network, self._new_machine = network, new_machine
        self._problems = problems
        self._balancers: dict[str, Balancer] = {}
        self._next_boot: dict[str, float] = {}
        self._wired: tuple[World, frozenset[str]] | None = None
        # Unmounting writes out a disk's cache, which is slow. One thread does it, for one machine at a time.
        self._remover = ThreadPoolExecutor(1)
        self._removals: dict[Machine, Future[None]] = {}
        self._is_stopping = False

    def apply(self, world: World) -> None:
        """Make the host match `world`. Removals come first, because a new resource may reuse an address."""
        if self._is_stopping:
            return
        self._retire_machines(world)
        self._check_removals()
        self._retire_balancers(world)
        wired = replace(world, instances=self._instances_on_the_network(world))
        with self._problems.noting("network"):
            if self._wired != (wired, frozenset(self.cut_zones)):
                self.network.apply(wired, self.cut_zones)
                self._wired = (wired, frozenset(self.cut_zones))
        if "network" in self._problems.current:
            return  # nothing may boot without its security groups
        for instance in wired.instances:
            if instance in world.instances and time.monotonic() > self._next_boot.get(instance.id, 0):
                with self._problems.noting(instance.id):
                    self._keep_running(instance)
        with self._problems.noting("volumes"):
            self.volumes.apply(world.volumes, self.machines)
        for balancer in world.load_balancers:
            with self._problems.noting(balancer.arn):
                if balancer.arn not in self._balancers:
                    self._balancers[balancer.arn] = Balancer(balancer, self.network)
                self._balancers[balancer.arn].apply(balancer)

    def target_health(self) -> TargetHealth:
        """Return the results of all the load balancers' health checks."""
        return {
            key: value for each in self._balancers.values() for key, value in each.target_health().items()
        }

    def power_off_all(self) -> None:
        """Shut all machines down, kill those that take too long, and then remove their disks one by one."""
        self._is_stopping = True
        machines = list(self.machines.values())
        for machine in machines:
            machine.shut_down()
        with suppress(SandboxError):
            wait_until(lambda: all(each.has_ended() for each in machines), "the shutdown", SHUTDOWN_SECONDS)
        for machine in machines:
            machine.power_off()
        self.volumes.detach_all()
        self._remover.shutdown()
        self.machines.clear()
        for machine in machines:
            machine.remove()

    def _check_removals(self) -> None:
        """Report each background removal that has failed, and start it again."""
        for machine, removal in list(self._removals.items()):
            if removal.done():
                del self._removals[machine]
                if removal.exception():
                    self._removals[machine] = self._remover.submit(machine.remove)
                with self._problems.noting(machine.instance.id):
                    removal.result()

    def _retire_machines(self, world: World) -> None:
        wanted = {instance.id: instance for instance in world.instances}
        subnets = {subnet.id for subnet in world.subnets}
        for instance_id, machine in list(self.machines.items()):
            instance = wanted.get(instance_id)
            if machine.pid and (instance is None or instance.reboots != machine.reboots_seen):
                machine.shut_down()
            if machine.is_due_to_power_off() or machine.instance.interface.subnet_id not in subnets:
                with self._problems.noting(instance_id):
                    machine.power_off()
            if instance is None and machine.pid is None:
                with self._problems.noting(instance_id):
                    machine.save_journal()
                    del self.machines[instance_id]
                    self._removals[machine] = self._remover.submit(machine.remove)

    def _retire_balancers(self, world: World) -> None:
        wanted = {balancer.arn: wiring(balancer) for balancer in world.load_balancers}
        for arn, balancer in list(self._balancers.items()):
            if wanted.get(arn) != balancer.wiring:
                with self._problems.noting(arn):
                    self._balancers.pop(arn).close()

    def _instances_on_the_network(self, world: World) -> tuple[Instance, ...]:
        """List the instances to connect. One that needs the address of a terminating machine waits for it."""
        wanted = {instance.id for instance in world.instances}
        leaving = [each.instance for key, each in self.machines.items() if key not in wanted and each.pid]
        held = {(each.interface.subnet_id, each.interface.address) for each in leaving}
        free = [
            each for each in world.instances if (each.interface.subnet_id, each.interface.address) not in held
        ]
        return (*leaving, *free)

    def _keep_running(self, instance: Instance) -> None:
        if instance.id not in self.machines:
            self.machines[instance.id] = self._new_machine(instance, self.network)
        machine = self.machines[instance.id]
        machine.instance = instance
        if machine.pid is None:
            self._next_boot[instance.id] = time.monotonic() + BOOT_PAUSE_SECONDS
            machine.reboots_seen = instance.reboots
            machine.boot()
