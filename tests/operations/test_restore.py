"""The real restore and the agents' real decisions, against a model of etcd, killed at every change."""

import base64
import shutil
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest

from pulumi_keelson.agent import system
from pulumi_keelson.operations import backups, records, restore
from pulumi_keelson.operations.connection import ClusterConnection
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.errors import Failure
from pulumi_keelson.protocol.inspection import Inspection, ListedMember, MemberHealth
from pulumi_keelson.protocol.status import Status
from tests.agent import test_etcd_member as etcd_model
from tests.agent.fakes import Clock, instance
from tests.operations.simulation import Killed
from tests.operations.test_snapshots import KEY, OTHER_KEY, snapshot, stored_secret
from tests.render.specs import NAMES

CHOSEN = "1.db"


class Site:
    """Masters with an etcd member each, and one backup. It also plays their agents, and the fleet."""

    def __init__(self, etcd, clock):
        self.etcd, self.members = etcd, {member.name: member for member in etcd.members}
        self.serials, self.backup_numbers = count(10), count(2)
        self.machines = {name: instance(next(self.serials), "master", name) for name in self.members}
        self.phases = dict.fromkeys(self.members, "ready")
        self.silent, self.cannot_back_up, self.asked, self.fuse, self.protocol = set(), set(), [], -1, 2
        etcd.start_all()
        self.first_ids = self.ids
        self.backups = Bucket(etcd.s3, "backups")
        self.store(CHOSEN, snapshot(stored_secret(KEY)))
        etcd.s3.put_object(NAMES.bucket, layout.SECRETS_KEY, base64.b64encode(KEY))
        self.connection = ClusterConnection(SimpleNamespace(client=lambda service: etcd.s3), NAMES, print)
        vars(self.connection).update(agents=self, fleet=self)
        self.connection.bucket._check_lease = self.change
        clock.on_sleep = self.boot

    @property
    def ids(self):
        return [member.id for member in self.members.values()]

    def store(self, name, content):
        self.etcd.s3.put_object("backups", layout.BACKUPS + name, content)

    def change(self):
        self.fuse -= 1
        if self.fuse == -1:
            raise Killed

    def boot(self):
        for name in [name for name, phase in self.phases.items() if phase == "booting"]:
            with suppress(Failure):
                self.members[name].start()
                self.phases[name] = "ready"

    def restore(self, name=None, **options):
        restore.restore(self.connection, name or restore.default_backup(self.connection).name, 20, **options)

    def is_killed_after(self, changes):
        self.fuse = changes
        with suppress(Killed):
            self.restore()
        was_killed, self.fuse = self.fuse == -1, -1
        return was_killed

    def control_plane(self):
        return list(self.machines.values())

    def terminate(self, machine):
        self.change()
        name = machine.group
        self.members[name].stop()
        self.silent.discard(name)
        self.machines[name], self.phases[name] = instance(next(self.serials), "master", name), "booting"

    def console(self, machine):
        return []

    def status(self, machine):
        return Status(self.phases[machine.group], protocol=self.protocol)

    def inspect(self, machines):
        return {
            m: Inspection({"main": self._health(m.group)}) for m in machines if m.group not in self.silent
        }

    def _health(self, name):
        self.etcd.local = self.members[name]
        try:
            listed = self.members[name].client.members()
        except Failure:
            return MemberHealth(False)
        return MemberHealth(True, False, [ListedMember(one.id, one.name, one.is_learner) for one in listed])

    def ask(self, machine, request, seconds=60):
        self.change()
        name = machine.group
        self.asked.append(request.action)
        if request.action == "back-up":
            assert not request.prune, "that could delete the chosen backup"
            if name in self.cannot_back_up:
                raise OperationFailed(f"{name} has a full disk")
            self.store(taken := f"{next(self.backup_numbers)}.db", snapshot())
            return taken
        if request.action == "stop-etcd":
            assert all(self.phases[other] == "halted" for other in self.members.keys() - self.silent)
            self.members[name].stop()
        else:
            self.phases[name] = {"stop-api": "halted", "restart": "booting"}[request.action]
        return None

    def assert_restored(self):
        assert {name for _, name in self.etcd.restored} == {CHOSEN}
        assert all(member.running and member.id in self.etcd.clusters[-1] for member in self.etcd.members)
        assert set(self.phases.values()) == {"ready"}
        assert self.connection.bucket.read(records.RESTORE) is None
        restore.refuse_during_restore(self.connection)


@pytest.fixture
def new_site(tmp_path, monkeypatch, clock):
    monkeypatch.setattr(system, "time", Clock())
    monkeypatch.setattr(system.os, "fsync", lambda file: None)

    def make(size=3):
        shutil.rmtree(tmp_path)
        tmp_path.mkdir()
        return Site(etcd_model.installed(etcd_model.World(tmp_path, size), monkeypatch), clock)

    return make


def killed_at_every_change(new_site, size, boots_meanwhile, silent=()):
    for changes in count():
        site = new_site(size)
        site.silent = set(silent)
        if not site.is_killed_after(changes):
            assert changes > 8
            return
        for _ in range(3 * boots_meanwhile):
            site.boot()
        yield site


@pytest.mark.parametrize(("size", "silent"), [(1, []), (3, []), (3, ["master-0"])])
@pytest.mark.parametrize("boots_meanwhile", [False, True])
def test_a_killed_restore_goes_on_with_the_backup_that_it_chose(new_site, size, silent, boots_meanwhile):
    for site in killed_at_every_change(new_site, size, boots_meanwhile, silent):
        site.restore()
        site.assert_restored()
        assert (len(site.etcd.restored), site.silent) == (1, set())


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("boots_meanwhile", [False, True])
def test_a_killed_restore_is_undone_unless_it_has_taken_effect(new_site, size, boots_meanwhile):
    for site in killed_at_every_change(new_site, size, boots_meanwhile):
        if site.etcd.restored:
            with pytest.raises(OperationFailed, match=r"taken effect.*`keelson etcd restore 2\.db`"):
                restore.undo(site.connection, 20)
        elif site.connection.bucket.read(records.RESTORE):
            with pytest.raises(OperationFailed, match="A restore of etcd has not ended"):
                restore.refuse_during_restore(site.connection)
            restore.undo(site.connection, 20)
            site.boot()
            assert (site.ids, set(site.phases.values())) == (site.first_ids, {"ready"})
        restore.refuse_during_restore(site.connection)


def stuck_on_a_bad_backup(site):
    site.store("bad.db", snapshot())
    with pytest.raises(OperationFailed, match=r"(?s)to come back.*has not ended.*--undo"):
        site.restore("bad.db")


def test_a_backup_that_etcd_refuses_is_undone_with_the_data_whole(new_site):
    site = new_site()
    stuck_on_a_bad_backup(site)
    restore.undo(site.connection, 20)
    assert (site.ids, set(site.phases.values())) == (site.first_ids, {"ready"})


def test_a_restore_keeps_its_choice_even_if_its_note_is_lost(new_site):
    site = new_site()
    stuck_on_a_bad_backup(site)
    site.store("z.db", snapshot())
    site.connection.bucket.delete(records.RESTORE)
    assert restore.default_backup(site.connection).name == "bad.db"


def test_version_1s_agents_cannot_undo_and_so_hold_up_no_roll(new_site):
    site = new_site()
    site.protocol = 1
    stuck_on_a_bad_backup(site)
    with pytest.raises(OperationFailed, match="can't be undone"):
        restore.undo(site.connection, 20)
    restore.refuse_during_restore(site.connection)
    site.restore(CHOSEN)
    site.assert_restored()


def test_an_old_record_does_not_get_live_data_undone(new_site):
    site = new_site()
    site.restore()
    key, bucket = layout.etcd_record("main"), site.connection.bucket
    bucket.write(key, bucket.read(key) | {"founded": False})
    with pytest.raises(OperationFailed, match="No restore is under way"):
        restore.undo(site.connection, 20)


def test_once_the_cluster_has_moved_on_a_forgotten_restore_no_longer_chooses(new_site):
    *_, site = killed_at_every_change(new_site, 1, boots_meanwhile=True)
    assert restore.default_backup(site.connection).name == CHOSEN
    site.store("9.db", snapshot())
    assert restore.default_backup(site.connection).name == "9.db"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda site: site.store(CHOSEN, snapshot()[1:]), "does not match its own checksum"),
        (
            lambda site: site.store(CHOSEN, snapshot(stored_secret(OTHER_KEY))),
            "a key of this cluster.*--ignore-keys",
        ),
        (lambda site: site.backups.delete(layout.BACKUPS + CHOSEN), "There is no backup 1.db"),
        (lambda site: site.silent.update(site.members), "No host of etcd main answers"),
        (lambda site: site.cannot_back_up.update(site.members), "(?s)master-2 has a full disk.*--no-backup"),
    ],
)
def test_nothing_is_stopped_until_all_is_checked(new_site, fault, message):
    site = new_site()
    fault(site)
    with pytest.raises(OperationFailed, match=message):
        site.restore(CHOSEN)
    assert set(site.asked) <= {"back-up"}
    restore.refuse_during_restore(site.connection)


def test_the_user_can_overrule_the_keys_and_the_safety_backup(new_site):
    site = new_site()
    site.store(CHOSEN, snapshot(stored_secret(OTHER_KEY)))
    site.cannot_back_up.update(site.members)
    site.connection.bucket.write(records.SECRETS, {"done": True})
    site.restore(backs_up=False, checks_keys=False)
    site.assert_restored()
    assert site.connection.bucket.read(records.SECRETS) is None


def test_if_one_member_cannot_take_a_backup_the_next_is_asked(new_site):
    site = new_site()
    site.cannot_back_up = {"master-0"}
    assert backups.back_up(site.connection, site.connection.survey(), prune=False) == "2.db"
