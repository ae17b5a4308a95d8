"""Keeps the machines in step with the account, and carries out what `control` asks."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..aws.account import Account
from ..errors import SandboxError
from ..mirror import store
from ..mirror.site import Site
from ..world import Instance, World
from . import console
from .fleet import Fleet, Problems
from .machine import Machine, saved_journal


class Supervisor:
    """Answers the daemon's requests, one method for each. Without a fleet and a site, only the APIs run."""

    def __init__(self, account: Account, problems: Problems, fleet: Fleet | None, site: Site | None) -> None:
        self._account = account
        self._problems = problems
        self._fleet = fleet
        self._site = site
        self._lock = threading.RLock()
        self._ever_seen: dict[str, Instance] = {}

    def step(self) -> None:
        with self._problems.noting("auto-scaling"):
            self._account.tick()
        with self._lock, self._problems.noting("account"):
            self._catch_up()
        if self._fleet:
            with self._lock, self._problems.noting("health checks"):
                self._account.set_target_health(self._fleet.target_health())

    def world(self) -> World:
        return self._account.world()

    def set_account(self, kind: str) -> None:
        if kind == "no-prefixes":
            self._account.ignore_prefixes()
        elif kind == "guardduty":
            self._account.add_guard_duty()
        else:
            self._account.set_new(kind == "new")

    def set_operator_policy(self, policy: object) -> None:
        self._account.hold_operator_to(policy)

    def set_download_sites(self, state: str) -> None:
        fleet = self._need_machines()
        assert self._site is not None
        self._site.is_up = state != "off"
        with self._lock:
            fleet.network.serve_only_the_operator(state == "by-proxy")

    def status(self) -> dict[str, Any]:
        world = self.world()
        blank = [
            f"{volume.id} is blank: the sandbox keeps no data in snapshots such as {volume.snapshot_id}"
            for volume in world.volumes
            if volume.snapshot_id
        ]
        foreign = [
            f"the {each.machine_type} {each.id} runs on {store.architecture()}, with programs built for that"
            for each in world.instances
            if self._fleet and (each.architecture == "arm64") != (store.architecture() == "arm64")
        ]
        proxied = [
            f"targets of {balancer.dns_name}:{listener.port} see the balancer's address, not the client's"
            for balancer in world.load_balancers
            for listener in balancer.listeners
            if listener.preserves_client_address
        ]
        instances = [
            {"id": each.id, "name": each.name, "address": each.interface.address, "state": self._state(each)}
            for each in world.instances
        ]
        return {
            "instances": instances,
            "made_up": self._account.made_up(),
            "substitutions": self._site.substitutions() + blank + foreign + proxied if self._site else [],
            "missing": self._site.missing() if self._site else [],
            "pods_without_images": self._pods_without_images(),
            "fetched": self._site.fetched() if self._site else [],
            "inventory": self._account.inventory(),
            "hardships": self._account.hardships(),
            **self._account.operator_trace(),
            "refused_launches": self._account.refused_launches(),
            "cut_zones": sorted(self._fleet.cut_zones) if self._fleet else [],
            "problems": [f"{subject}: {text}" for subject, text in self._problems.current.copy().items()],
        }

    def exec_argv(self, name: str, terminal: bool) -> list[str]:
        with self._lock:
            self._need_machines()
            instance = find(name, self._catch_up().instances)
            machine = self._machine(instance)
            if machine is None or machine.pid is None:
                reason = self._problems.current.get(instance.id, "Try again in a moment.")
                raise SandboxError(f"{instance.id} is not powered on. {reason}")
            return machine.exec_argv(terminal)

    def logs(self, name: str) -> str:
        with self._lock:
            self._need_machines()
            running = self._catch_up().instances
            gone = [each for each in self._ever_seen.values() if _answers_to(each, name)]
            is_gone = gone and not any(_answers_to(each, name) for each in running)
            instance = gone[-1] if is_gone else find(name, running)
            if (machine := self._machine(instance)) and machine.boots:
                return machine.journal()
            if (saved := saved_journal(instance.id)).exists():
                return saved.read_text()
            return self._problems.current.get(instance.id) or console.output(instance.id)

    def kill(self, name: str) -> None:
        with self._lock:
            self._kill(find(name, self.world().instances).id)
            self._catch_up()

    def reboot(self, name: str) -> None:
        with self._lock:
            self._account.reboot(find(name, self.world().instances).id)
            self._catch_up()

    def interrupt(self, name: str) -> None:
        with self._lock:
            self._account.interrupt(find(name, self.world().instances).id)
            self._catch_up()

    def wipe_volume(self, volume_id: str) -> None:
        with self._lock:
            fleet = self._need_machines()
            volumes = {volume.id: volume for volume in self._catch_up().volumes}
            if volume_id not in volumes:
                raise SandboxError(f"There is no volume {volume_id!r}. Volumes: {_listed(volumes)}.")
            if holder := volumes[volume_id].instance_id:
                self._kill(holder)
            if last_holder := fleet.volumes.holder(volume_id):
                last_holder.power_off()
            fleet.volumes.wipe(volume_id)
            self._catch_up()

    def cut_zone(self, zone: str) -> None:
        with self._lock:
            self._need_machines().cut_zones.add(self._known_zone(zone))
            self._catch_up()

    def impair_zone(self, zone: str) -> None:
        self._account.set_impaired(self._known_zone(zone), True)

    def heal_zone(self, zone: str) -> None:
        self._account.set_impaired(zone, False)
        with self._lock:
            self._need_machines().cut_zones.discard(self._known_zone(zone))
            self._catch_up()

    def power_off_all(self) -> None:
        with self._lock:
            self._need_machines().power_off_all()

    def _pods_without_images(self) -> list[str]:
        found: set[str] = set()
        with self._lock:  # or a disk could be unmounted while its journal is read
            for machine in self._fleet.machines.values() if self._fleet else ():
                with suppress(SandboxError):  # one that is just booting has no journal yet
                    found |= machine.pods_without_images()
        return sorted(found)

    def _catch_up(self) -> World:
        world = self.world()
        self._ever_seen |= {instance.id: instance for instance in world.instances}
        if self._fleet:
            self._fleet.apply(world)
        return world

    def _kill(self, instance_id: str) -> None:
        if self._fleet and instance_id in self._fleet.machines:
            self._fleet.machines[instance_id].power_off()
        self._account.terminate(instance_id)

    def _machine(self, instance: Instance) -> Machine | None:
        return self._fleet.machines.get(instance.id) if self._fleet else None

    def _state(self, instance: Instance) -> str:
        if self._fleet is None:
            return "not booted"
        machine = self._machine(instance)
        if machine is None or machine.pid is None:
            return "pending"
        return "rebooting" if machine.kill_at else "running"

    def _known_zone(self, zone: str) -> str:
        zones = {subnet.zone for subnet in self.world().subnets} | self._need_machines().cut_zones
        if zone not in zones:
            raise SandboxError(f"Nothing runs in a zone {zone!r}. Zones in use: {_listed(zones)}.")
        return zone

    def _need_machines(self) -> Fleet:
        if self._fleet is None:
            raise SandboxError("This sandbox runs only the APIs. Booting machines needs Linux and root.")
        return self._fleet


def find(name: str, instances: tuple[Instance, ...]) -> Instance:
    matches = [each for each in instances if _answers_to(each, name)]
    if len(matches) == 1:
        return matches[0]
    choices = _listed(f"{each.id} ({each.name}, {each.interface.address})" for each in matches or instances)
    if matches:
        raise SandboxError(f"Several instances are called {name!r}. Give one's id or address: {choices}.")
    raise SandboxError(f"No running instance has the id, name or address {name!r}. Running: {choices}.")


def _answers_to(instance: Instance, name: str) -> bool:
    interface = instance.interface
    hostnames = (instance.private_dns_name, instance.private_dns_name.partition(".")[0])
    return name in (instance.id, instance.name, interface.address, interface.public_address, *hostnames)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"
