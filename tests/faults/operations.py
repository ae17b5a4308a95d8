"""The operations that are tried with faults, each on the topologies that it applies to."""

from pulumi_keelson.protocol.trust import KINDS
from tests.agent.fakes import merge_patched
from tests.faults import faults
from tests.faults.group_stories import WorkersRoll
from tests.faults.restore_stories import RefusedRestore, Restore
from tests.faults.rotation_stories import OF_RECORD, KeysRotated
from tests.faults.stories import Founding, Operation, Story
from tests.operations.test_control_plane_roll import layout, members
from tests.operations.updates import (
    BAD_SETTING,
    BAD_SOFTWARE,
    BROKEN,
    DRAINS,
    RESTARTS,
    SOFTWARE,
    in_place,
    workers,
)


def _hosts(*configs):
    kinds = [("etcd-main" if one["etcd"]["main"] else "master", members(one, "main")) for one in configs]
    return sorted({f"{kind}-{index}" for kind, number in kinds for index in range(number)})


def change(before, after, replaces=()):
    hosts = _hosts(before, after)
    others = ["master-0", *["api-server-0"] * bool(after["apiServers"]["count"])]
    return Operation(
        Story, before, after, faults.of_control_plane(hosts, [n for n in others if n not in hosts]), replaces
    )


def roll(*shape, to=1, **more):
    return change(layout(*shape, **more), layout(*shape, **more, generation=to))


def with_pods(config, most):
    return merge_patched(config, {"masters": {"kubelet": {"maxPods": most}}})


def restore(story, config):
    return Operation(story, config, config, faults.of_restore(_hosts(config)))


def rotate(config, *kinds):
    config, hosts = config | workers(2), _hosts(config)
    others = ["master-0", *["api-server-0"] * bool(config["apiServers"]["count"])]
    chosen = faults.of_rotation(hosts, [name for name in others if name not in hosts]) | OF_RECORD
    return Operation(KeysRotated, config, config | {"rotation": dict.fromkeys(kinds, 1)}, chosen)


def of_workers(before, after):
    return Operation(WorkersRoll, before, after, faults.OF_WORKERS)


def of_masters_in_place(config, patch):
    return change(in_place(config), merge_patched(in_place(config), patch))


def of_workers_in_place(config, own={}, shared={}):  # noqa: B006
    after = merge_patched(in_place(config) | shared, {"nodeGroups": {"web": own}})
    return of_workers(in_place(config), after)


ONE, THREE, FIVE = (layout(count, "stacked") for count in (1, 3, 5))
EVENTS = layout(3, "stacked", "stacked")
SPOT = {"spot": {"enabled": True}}
OPERATIONS = {
    "found 3": Operation(Founding, THREE, THREE, faults.of_founding(_hosts(THREE))),
    "roll 1": roll(1, "stacked"),
    "roll 3": roll(3, "stacked"),
    "roll 5": roll(5, "stacked"),
    "roll 3 with events": roll(3, "stacked", "stacked"),
    "roll dedicated 1": roll(1, 1, api_servers=1),
    "roll dedicated 3": roll(1, 3),
    "roll 1 to a broken version": roll(1, "stacked", to=BROKEN),
    "roll 3 to a broken version": change(
        with_pods(THREE, 64), with_pods(layout(3, "stacked", generation=BROKEN), 32)
    ),
    "roll 1 to fewer prefixes": change(with_pods(ONE, 64), with_pods(ONE, 32)),
    "replace 3 by name": change(THREE, THREE, replaces=tuple(_hosts(THREE))),
    "grow 1 to 3": change(ONE, THREE),
    "grow 3 to 5": change(THREE, FIVE),
    "shrink 5 to 3": change(FIVE, THREE),
    "shrink 3 to 1": change(THREE, ONE),
    "shrink dedicated 3 to 1": change(layout(1, 3), layout(1, 1)),
    "stacked to dedicated": change(ONE, layout(1, 3)),
    "dedicated to stacked": change(layout(3, 1), THREE),
    "events on": change(THREE, EVENTS),
    "events off": change(EVENTS, THREE),
    "restore 1": restore(Restore, ONE),
    "restore 3": restore(Restore, THREE),
    "restore 1 from a backup that etcd refuses": restore(RefusedRestore, ONE),
    "roll workers": of_workers(workers(2, most=5), workers(1, generation=1, most=5)),
    "roll workers with no surge": of_workers(workers(2, 0, 1), workers(2, 0, 1, generation=1)),
    "roll workers to a broken spot version": of_workers(workers(2), workers(2, generation=BROKEN, **SPOT)),
    "roll an empty group": of_workers(workers(0, most=5), workers(0, generation=1, most=5)),
    "shrink workers": of_workers(workers(3), workers(1)),
    "change 1 in place": of_masters_in_place(ONE, {"masters": DRAINS}),
    "change 3 in place": of_masters_in_place(THREE, {"masters": RESTARTS}),
    "change 3 to a bad setting": of_masters_in_place(THREE, {"masters": BAD_SETTING}),
    "patch 3 with software that can't boot": of_masters_in_place(THREE, BAD_SOFTWARE),
    "change workers in place": of_workers_in_place(workers(2), RESTARTS),
    "change workers to a bad setting": of_workers_in_place(workers(2, 1, 2), BAD_SETTING),
    "drain and change workers": of_workers_in_place(workers(2), DRAINS),
    "patch workers with software that can't boot": of_workers_in_place(workers(2), shared=BAD_SOFTWARE),
    "patch workers with no surge": of_workers_in_place(workers(2, 0, 1), shared=SOFTWARE),
    "rotate all keys of 1": rotate(ONE, *KINDS),
    "rotate the CAs of 3": rotate(THREE, "authorities"),
    "rotate the service-account key of dedicated 1": rotate(layout(1, 1, api_servers=1), "serviceAccountKey"),
}
