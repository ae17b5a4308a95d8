"""A simulated agent's changes in place. Its own planner decides whether it catches up.

A change stops all that the machine runs, which is the worst that a real one does.
"""

from dataclasses import dataclass, replace

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.plan import catching_up
from pulumi_keelson.protocol import keyring, layout
from pulumi_keelson.protocol.settled import Settled
from pulumi_keelson.protocol.status import Undone
from pulumi_keelson.protocol.trust import Trust


@dataclass(frozen=True)
class Memory:
    """What an agent keeps on its disk about changes."""

    former: object = None  # the version to go back to, while another is on trial
    is_late: bool = False  # the next tick undoes the trial
    is_changing: bool = False
    undone: Undone | None = None
    first_software: str | None = None
    trust: Trust | None = None  # the keys that it holds


def status_fields(machine):
    memory = machine.memory
    found = {"files": machine.version.files, "first_software": memory.first_software}
    return found | {"is_changing": memory.is_changing, "undone": memory.undone}


def apply(world, machine, files):
    if machine.memory.is_changing or machine.phase != "ready":
        raise OperationFailed("it is not up")
    if files != machine.version.files:
        _begin(machine, version_with(world, machine, files))


def catch_up(world, machine):
    """A machine with no Node has just been launched or rebooted."""
    if machine.node or machine.memory.is_changing or not machine.version.files:
        return
    name = machine.instance.group
    if document := world.bucket.read(layout.settled(name)):
        settled, wanted = Settled.from_document(document), world.groups[name].versions[-1].digest
        if catching_up.should_catch_up(machine.version.digest, wanted, settled, machine.memory.undone):
            _begin(machine, version_with(world, machine, settled.files))


def take_keys(world, machine):
    """Take the recorded keys, and restart all that the machine runs if they are new to it."""
    held = machine.memory.trust or Trust()
    if (latest := held.merged(keyring.recorded_trust(world.bucket) or held)) != machine.memory.trust:
        machine.memory, machine.phase, machine.runs = replace(machine.memory, trust=latest), "booting", set()


def has_keys(world, machine):
    """A machine that has been launched or rebooted takes them, and a new one waits for their record."""
    if not world.has_rotation:
        machine.memory = replace(machine.memory, trust=Trust())
    elif not (machine.node or machine.runs) and (machine.memory.trust or world.bucket.text(layout.TRUST)):
        take_keys(world, machine)
        held, role = machine.memory.trust, machine.instance.role
        others = [m for m in world.machines.values() if m.phase == "ready" and m.instance.role == "master"]
        return not any(other.memory.trust.locks_out(held, role) for other in others)  # by an old record
    return machine.memory.trust is not None


def catch_up_with_keys(world, machine):
    held, recorded = machine.memory.trust, keyring.recorded_trust(world.bucket)
    if held and recorded and held.merged(recorded).locks_out(held, machine.instance.role):
        take_keys(world, machine)


def after_a_tick(machine):
    """Keep a change with which the machine is up. Undo one that has had its time."""
    memory = machine.memory
    if machine.phase == "ready":
        if memory.is_changing or not memory.first_software:
            software = memory.first_software or machine.version.software
            machine.memory = Memory(undone=memory.undone, first_software=software, trust=memory.trust)
    elif memory.is_late:
        undone = Undone(machine.version.digest, "it did not come up")
        machine.version, machine.runs = memory.former, set()
        machine.memory = Memory(
            None, False, bool(memory.first_software), undone, memory.first_software, memory.trust
        )
    elif memory.former:
        machine.memory = replace(memory, is_late=True)


def version_with(world, machine, files):
    return next(one for one in reversed(world.groups[machine.instance.group].versions) if one.files == files)


def _begin(machine, version):
    machine.memory = replace(
        machine.memory, former=machine.version, is_late=False, is_changing=True, undone=None
    )
    machine.version, machine.phase, machine.runs = version, "booting", set()
