"""The faults that can strike a simulated cluster, and its operator."""

from contextlib import suppress
from functools import partial

from pulumi_keelson.operations import records
from pulumi_keelson.protocol import layout, lease
from tests.agent.fakes import merge_patched
from tests.operations.simulation import Killed

CUT_TICKS = 3  # longer than a roll's grace, and shorter than its patience


def _kill(then, world):
    raise Killed(then)


def _overtake(world):
    """A second operator is refused, and takes over once the first has stalled in the middle of a call."""
    first, clock = world.connection.lease, world.clock
    second, tick = lease.Lease(first._bucket, len), clock.on_sleep
    clock.on_sleep = partial(_renew, first)
    with suppress(lease.LeaseRefused), second.hold("a second operator"):
        assert world.is_overtaken, "two operators held the lease"
    clock.on_sleep = lambda: None
    second._take("a second operator")
    clock.on_sleep, world.is_overtaken = tick, True


def _renew(held):
    with suppress(lease.LeaseRefused):
        held.renew()


# These strike as Keelson changes something.
OF_CALLS = {
    "operator killed": partial(_kill, "resumed"),
    "config reverted": partial(_kill, "reverted"),
    "config changed again": partial(_kill, "changed"),
    "second operator": _overtake,
    "throttled": lambda world: world.pending.add("throttled"),
    "lost reply": lambda world: world.pending.add("lost reply"),
}


def _die(world, machines):
    for machine in machines:
        del world.machines[machine.instance.id]


def _hang(world, machines):
    for machine in machines:
        machine.runs = set()
        machine.node = machine.node and merge_patched(machine.node, {"status": {"conditions": []}})
        world.troubles.add(("hung", machine.instance.id))


def _lose_volumes(name, world):
    world.etcd.volumes = {key: data for key, data in world.etcd.volumes.items() if key[1] != name}
    _die(world, world.of(name))


def _cut(zone, world):
    world.cut_zone = world.cut_zone or (zone, CUT_TICKS)


def _age_record(world):
    """Put back the record as it was before the founding that it orders had happened."""
    if record := world.bucket.read(layout.etcd_record("main")):
        world.bucket.write(layout.etcd_record("main"), record | {"founded": False})


def _lose_notes(key, world):
    if world.bucket.read(key):
        world.bucket.delete(key)
        world.troubles.add("notes lost")


def _lose_words(world):
    for name in world.bucket.names(layout.HELD_DATA):
        world.bucket.delete(layout.held_data(name))


def _silence(names, world):
    world.troubles.update(("silent", name) for name in names)


def _trouble(trouble, world):
    world.troubles.add(trouble)


def _of_group(action, name, world):
    action(world, world.of(name))


def of_control_plane(hosts, servers):
    """Return the faults of a control plane with these hosts of etcd main, and these other machines."""
    faults = {
        "stale reads": lambda world: world.freeze_view(),
        "all agents silent": partial(_silence, [*hosts, *servers]),
        **({"etcd's agents silent": partial(_silence, hosts)} if servers else {}),
        "completed record lost": lambda world: world.bucket.delete(records.COMPLETED),
        "roll's notes lost": partial(_lose_notes, records.CONTROL_PLANE_ROLL),
        "etcd's record lost": lambda world: world.bucket.delete(layout.etcd_record("main")),
        "etcd's record old": _age_record,
        "zone cut": partial(_cut, "a"),
    }
    for trouble in ("no capacity", "backups fail", "no path to the API", "etcd is full"):
        faults[trouble] = partial(_trouble, trouble)
    for name in [*hosts, *servers]:
        faults |= {
            f"{name} dies": partial(_of_group, _die, name),
            f"{name} hangs": partial(_of_group, _hang, name),
            f"{name} silent": partial(_silence, [name]),
        }
    for name in hosts:
        faults[f"{name} loses its volumes"] = partial(_lose_volumes, name)
    faults[f"{hosts[0]} boots broken"] = partial(_trouble, ("next boot hangs", hosts[0]))
    return faults


def of_founding(hosts):
    """Return the faults that bear on whether a cluster is new."""
    kept = ("volumes", "dies", "silent", "zone cut")
    found = {
        name: fault
        for name, fault in of_control_plane(hosts, []).items()
        if name.endswith(kept) or "record" in name
    }
    return found | {"members' words lost": _lose_words}


def of_restore(hosts):
    faults = of_control_plane(hosts, [])
    unrelated = ("completed record lost", "roll's notes lost", "no path to the API", "etcd is full")
    kept = {name: fault for name, fault in faults.items() if name not in unrelated}
    return kept | {"restore's note lost": partial(_lose_notes, records.RESTORE)}


def _of_worker(action, index, world):
    if workers := world.of("nodes-web"):
        world.troubles.add(("lost a worker", len(world.troubles)))
        action(world, [workers[index]])


OF_WORKERS = {
    "stale reads": lambda world: world.freeze_view(),
    "roll's notes lost": partial(_lose_notes, records.NODE_ROLL),
    "the next worker boots broken": partial(_trouble, ("next boot hangs", "nodes-web")),
    **{
        trouble: partial(_trouble, trouble)
        for trouble in ("no capacity", "no path to the API", "etcd is full")
    },
    **{
        f"the {which} worker {what}": partial(_of_worker, action, index)
        for which, index in (("oldest", 0), ("newest", -1))
        for what, action in (("dies", _die), ("hangs", _hang))
    },
}


def of_rotation(hosts, servers):
    kept = ("dies", "hangs", "silent", "zone cut", "stale reads", "no capacity", "no path to the API")
    every = of_control_plane(hosts, servers) | OF_WORKERS
    return {name: fault for name, fault in every.items() if name.endswith(kept) and "newest" not in name}
