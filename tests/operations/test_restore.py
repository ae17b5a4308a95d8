"""A restore's order of work, against machines that only take note of it."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.records import SECRETS
from pulumi_keelson.operations.restore import Backup, restore
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.inspection import Inspection, ListedMember, MemberHealth
from pulumi_keelson.protocol.instances import Instance
from pulumi_keelson.render.roll_order import lone_machines_to_replace

BACKUP = Backup("20260101T000000Z.db", datetime(2026, 1, 1, tzinfo=UTC), 1)
MASTERS = ["master-0", "master-1", "master-2"]


def machine(group, serial=0):
    return Instance(f"i-{group}-{serial}", "10.0.0.4", "host", "zone", group, "master", "revision")


class Site:
    """Stands in for a ClusterConnection."""

    def __init__(self, silent=(), has_quorum=False):
        self.machines, self.events, self.records = list(map(machine, MASTERS)), [], {SECRETS: {}}
        members = [ListedMember(name, name, False) for name in MASTERS]
        answer = Inspection({"main": MemberHealth(has_quorum, False, members)})
        self.agents = SimpleNamespace(
            inspect=lambda machines: {m: answer for m in machines if m.group not in silent},
            ask=lambda m, request, *seconds: self.events.append((request.action, m.group, vars(request))),
        )
        self.bucket = SimpleNamespace(
            names=lambda prefix: [f"{name}.json" for name in MASTERS],
            write=self._write,
            delete=self.records.pop,
        )
        self.fleet = SimpleNamespace(terminate=self._terminate)
        self.say = print

    def control_plane(self):
        return list(self.machines)

    def booting(self, machines):
        return {}

    def _write(self, key, record):
        self.records[key] = record
        self.events.append(("record", key, {}))

    def _terminate(self, old):
        self.machines[self.machines.index(old)] = machine(old.group, 1)
        self.events.append(("terminate", old.group, {}))

    @property
    def phases(self):
        actions = [event[0] for event in self.events]
        return [action for index, action in enumerate(actions) if actions[index - 1 : index] != [action]]


def test_everything_stops_before_the_record_changes_and_starts_after():
    site = Site()
    restore(site, BACKUP, 1)
    assert site.phases == ["stop-api", "stop-etcd", "record", "restart"]
    main, events = (site.records[layout.etcd_record(cluster)] for cluster in ("main", "events"))
    assert (main["snapshot"], main["founded"]) == (BACKUP.name, False)
    assert "snapshot" not in events
    assert SECRETS not in site.records


def test_a_silent_machine_is_replaced_and_founds_nothing():
    site = Site(silent=["master-0"])
    restore(site, BACKUP, 1)
    assert site.phases == ["stop-api", "stop-etcd", "record", "terminate", "restart"]
    assert site.records[layout.etcd_record("main")]["founder"] == "master-1"


def test_a_working_cluster_is_backed_up_first_without_dropping_the_chosen_backup():
    site = Site(has_quorum=True)
    restore(site, BACKUP, 1)
    assert site.events[0] == ("back-up", "master-0", {"prune": False})


def test_nothing_changes_if_no_host_answers():
    site = Site(silent=MASTERS)
    with pytest.raises(OperationFailed, match="No host of etcd main answers"):
        restore(site, BACKUP, 1)
    assert site.events == []


def inputs(revision, masters, etcd_hosts=0):
    stacked = [] if etcd_hosts else ["main"]
    groups = {f"master-{n}": {"role": "master", "etcd": stacked} for n in range(masters)}
    groups |= {f"etcd-main-{n}": {"role": "etcd-main", "etcd": ["main"]} for n in range(etcd_hosts)}
    return {"groups": {name: group | {"revision": revision} for name, group in groups.items()}}


@pytest.mark.parametrize(
    ("before", "after", "alone"),
    [
        (inputs("a", 1), inputs("b", 1), ["master-0"]),
        (inputs("a", 1), inputs("a", 1), []),
        (inputs("a", 3), inputs("b", 3), []),
        (inputs("a", 1), inputs("b", 3), []),
        (inputs("a", 3, etcd_hosts=1), inputs("b", 3, etcd_hosts=1), ["etcd-main-0"]),
    ],
)
def test_an_outage_is_foreseen(before, after, alone):
    assert lone_machines_to_replace(before, after) == alone
