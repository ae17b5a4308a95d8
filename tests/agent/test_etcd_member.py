"""When a member founds, joins or refuses, against a model of etcd's membership rules."""

import json
import shutil
from contextlib import suppress
from itertools import count

import pytest
import yaml

from pulumi_keelson.agent.etcd import backups, etcdctl
from pulumi_keelson.agent.etcd import member as etcd_member
from pulumi_keelson.agent.etcd.data_folder import DataFolder
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import S3, FakeMachine

RECORD = layout.etcd_record("main")


class Member(etcd_member.LocalMember):
    def __init__(self, world, index):
        super().__init__(FakeMachine(f"master-{index}", index + 1, world.s3), "main")
        self.world, self.running = world, False
        self.volume = world.folder / self.name
        self.data, self._config_file = DataFolder(self.volume), world.folder / "etcd-main.yaml"
        config = {"address": self.machine.identity.address}
        self.machine.bucket.write(f"{layout.etcd_members('main')}{self.name}.json", config)

    def start(self):
        self.world.local = self
        super().start()

    def stop(self):
        self.running = False

    def wipe(self):
        self.stop()
        shutil.rmtree(self.volume)

    @property
    def id(self):
        return int((self.data.path / "member/wal").read_text()) if self.data.has_data else None


class World:
    """Plays systemd, etcd and etcdctl. A member's id lies in its data, as with etcd."""

    def __init__(self, folder, size=3):
        self.folder, self.s3, self.ids, self.local = folder, S3(), count(10), None
        self.clusters = []  # every one that was ever founded: its entries, by id
        self.restored = []
        self.members = [Member(self, index) for index in range(size)]
        self.bucket = self.members[0].machine.bucket

    def cluster_of(self, member):
        return next((cluster for cluster in self.clusters if member.id in cluster), {})

    def voters(self):
        return sorted(entry["name"] for entry in self.clusters[-1].values() if not entry["isLearner"])

    def start_all(self):
        """Starts each member a few times over, as their agents would."""
        for member in self.members * 3:
            with suppress(Failure):
                member.start()

    def stop_all(self):
        for member in self.members:
            member.stop()

    def restore(self, machine, name, draft, member, peer_url, token):
        if name == "bad.db":
            raise Failure("the snapshot can't be read")
        self.restored.append((member, name))
        self.clusters.append({})
        self.add(self.clusters[-1], peer_url, learner=False)
        [entry] = self.clusters[-1].values()
        entry["name"] = member
        (draft / "member").mkdir(parents=True, exist_ok=True)
        (draft / "member/wal").write_text(str(entry["ID"]))

    def add(self, cluster, url, learner):
        if any(entry["peerURLs"] == [url] for entry in cluster.values()):
            raise Failure("Peer URLs already exists")
        number = next(self.ids)
        cluster[number] = {"ID": number, "peerURLs": [url], "isLearner": learner}

    def systemctl(self, before_restart):
        member, config = self.local, yaml.safe_load((self.folder / "etcd-main.yaml").read_text())
        if not member.data.has_data:
            if config["initial-cluster-state"] == "new":
                self.clusters.append({})
                self.add(self.clusters[-1], member.peer_url, learner=False)
            entries = {entry["peerURLs"][0]: entry for entry in self.clusters[-1].values()}
            assert {part.partition("=")[2] for part in config["initial-cluster"].split(",")} == entries.keys()
            assert "name" not in entries[member.peer_url], "etcd panics on a member that lost its log"
            entries[member.peer_url]["name"] = member.name
            (member.data.path / "member").mkdir(parents=True)
            (member.data.path / "member/wal").write_text(str(entries[member.peer_url]["ID"]))
        member.running = bool(self.cluster_of(member))

    def etcdctl(self, client, *words, seconds=5):
        by_address = {member.machine.identity.address: member for member in self.members}
        member = by_address.get(client.addresses[0], self.local)
        cluster = self.cluster_of(member)
        if not (member.running and cluster):
            raise Failure("connection refused")
        if words == ("endpoint", "status"):
            return json.dumps([{"Status": cluster[member.id]}])
        voters = {number for number, entry in cluster.items() if not entry["isLearner"]}
        up = voters & {other.id for other in self.members if other.running}
        if member.id not in voters or 2 * len(up) <= len(voters):
            raise Failure("deadline exceeded")
        match words:
            case ("member", "add", _, "--learner", urls):
                self.add(cluster, urls.partition("=")[2], learner=True)
            case ("member", "remove", number):
                del cluster[int(number, 16)]
            case ("member", "promote", number):
                cluster[int(number, 16)]["isLearner"] = False
            case _:
                assert words in (("get", "health"), ("member", "list"))
        return json.dumps({"members": list(cluster.values())})


@pytest.fixture
def world(request, tmp_path, monkeypatch):
    return installed(World(tmp_path, getattr(request, "param", 3)), monkeypatch)


def installed(made, monkeypatch):
    monkeypatch.setattr(backups, "restore", made.restore)
    monkeypatch.setattr(etcd_member, "install_service", lambda *arguments, **settings: None)
    monkeypatch.setattr(etcd_member.Service, "start", made.systemctl)
    monkeypatch.setattr(
        etcdctl.Client, "call", lambda *arguments, **options: made.etcdctl(*arguments, **options)
    )
    return made


@pytest.fixture
def members(world):
    world.start_all()
    assert_one_whole_cluster(world)
    return world.members


def assert_one_whole_cluster(world, foundings=1):
    assert (len(world.clusters), world.voters()) == (foundings, [member.name for member in world.members])
    assert len(world.clusters[-1]) == len(world.members)
    assert world.bucket.read(RECORD)["founded"]


def test_of_rival_founders_one_wins(world):
    slow, quick, third = world.members
    for member in (quick, third):
        with pytest.raises(Failure, match=r"master-0.* has not got that far"):
            member.start()
    swap = slow.machine.bucket.swap

    def overtaken(key, *arguments):
        if key == RECORD:
            quick.start()
            world.local = slow
        return swap(key, *arguments)

    slow.machine.bucket.swap = overtaken
    slow.start()
    third.start()
    assert_one_whole_cluster(world)
    assert world.bucket.read(RECORD)["founder"] == quick.name


def test_others_wait_for_the_member_that_claimed_the_founding(world):
    world.bucket.write(RECORD, {"generation": "1", "founder": "master-1", "founded": False})
    with pytest.raises(Failure, match="master-1 has not founded"):
        world.members[0].start()
    assert world.clusters == []


@pytest.mark.parametrize("lost", [2, 3])
def test_blank_volumes_never_found_a_second_cluster(world, members, lost):
    for member in members[:lost]:
        member.wipe()
    for member in members[:lost]:
        with pytest.raises(Failure, match="keelson etcd restore"):
            member.start()
    assert_one_whole_cluster(world)


def test_a_member_that_lost_its_volume_joins_under_a_new_id(world, members):
    old = members[0].id
    members[0].wipe()
    members[0].start()
    assert_one_whole_cluster(world)
    assert old not in world.clusters[0]


def test_a_removed_member_sets_its_data_aside_and_rejoins(world, members):
    old = members[2].id
    del world.clusters[0][old]
    members[2].start()
    assert_one_whole_cluster(world)
    assert (members[2].volume / "data.old/member/wal").read_text() == str(old)


def test_after_all_were_down_each_keeps_its_data(world, members):
    before = [member.id for member in members]
    for member in members:
        member.stop()
    with pytest.raises(Failure, match="no member with a quorum"):
        members[0].start()
    for member in reversed(members):
        member.start()
    assert [member.id for member in members] == before


def test_a_lost_record_starts_no_new_cluster(world, members):
    before = world.bucket.read(RECORD)
    world.bucket.delete(RECORD)
    members[0].wipe()
    with pytest.raises(Failure, match="is missing from the bucket"):
        members[0].start()
    members[1].start()
    members[0].start()
    assert_one_whole_cluster(world)
    assert world.bucket.read(RECORD)["generation"] == before["generation"]


def test_a_running_member_writes_a_lost_record_again(world, members):
    before = world.bucket.read(RECORD)["generation"]
    world.bucket.delete(RECORD)
    world.local = members[1]
    members[1].repair_record()
    assert world.bucket.read(RECORD) == {"generation": before, "founder": "master-1", "founded": True}


def forget_what_members_held(world):
    """Version 1's agents never said it."""
    for member in world.members:
        world.bucket.delete(layout.held_data(member.name))


@pytest.mark.parametrize("has_said", [True, False])
@pytest.mark.parametrize("record", ["missing", "as first claimed"])
def test_a_blank_member_that_boots_first_founds_nothing_whatever_the_record(world, members, record, has_said):
    world.stop_all()
    members[0].wipe()
    world.bucket.write(RECORD, world.bucket.read(RECORD) | {"founder": "master-0", "founded": False})
    if record == "missing":
        world.bucket.delete(RECORD)
    if not has_said:
        forget_what_members_held(world)
    kept = [member.id for member in members[1:]]
    world.start_all()
    assert_one_whole_cluster(world)
    assert [member.id for member in members[1:]] == kept


@pytest.mark.parametrize("world", [1], indirect=True)
@pytest.mark.parametrize("evidence", ["its own word", "a backup"])
def test_a_lone_member_that_lost_both_volume_and_record_waits_for_a_restore(world, members, evidence):
    members[0].wipe()
    world.bucket.delete(RECORD)
    if evidence == "a backup":
        forget_what_members_held(world)
        backups.backup_bucket(members[0].machine).write(f"{layout.BACKUPS}a.db", "")
    with pytest.raises(Failure, match="keelson etcd restore"):
        members[0].start()
    assert len(world.clusters) == 1


def order_restore(world, snapshot="a.db", founder="master-0", generation="2", **more):
    world.stop_all()
    record = {"generation": generation, "founder": founder, "founded": False, "snapshot": snapshot}
    world.bucket.write(RECORD, record | more)


def test_a_new_generation_begins_from_its_snapshot_on_the_founder_alone(world, members):
    order_restore(world, founder="master-1")
    with pytest.raises(Failure, match="master-1 has not founded"):
        members[0].start()
    for index in (1, 0, 2, 1):
        members[index].start()
    assert_one_whole_cluster(world, foundings=2)
    assert world.restored == [("master-1", "a.db")]
    assert all((member.volume / "data.old/member/wal").exists() for member in members)


def test_a_backup_that_cannot_be_restored_moves_no_data(world, members):
    before = [member.id for member in members]
    order_restore(world, "bad.db")
    world.start_all()
    assert [member.id for member in members] == before


def test_an_old_record_of_a_restore_does_not_restore_again(world, members):
    order_restore(world)
    world.start_all()
    order_restore(world)
    members[0].wipe()
    world.start_all()
    assert_one_whole_cluster(world, foundings=2)


def test_a_record_from_before_a_restore_moves_no_data(world, members):
    old = world.bucket.read(RECORD)
    order_restore(world)
    world.start_all()
    before = [member.id for member in members]
    world.stop_all()
    world.bucket.write(RECORD, old)
    world.start_all()
    assert [member.id for member in members] == before


@pytest.mark.parametrize("world", [1, 3], indirect=True)
def test_a_restore_that_is_undone_while_its_founder_starts_gives_the_data_back(world, members):
    before, undone = [member.id for member in members], world.bucket.read(RECORD) | {"abandoned": ["2"]}
    order_restore(world)
    ensure_voting = members[0]._ensure_voting
    members[0]._ensure_voting = lambda: world.bucket.write(RECORD, undone)
    with pytest.raises(Failure, match="changed while this member started"):
        members[0].start()
    assert (members[0].running, members[0].id in before) == (False, False)
    members[0]._ensure_voting = ensure_voting
    world.start_all()
    assert [(member.id, member.running) for member in members] == [(number, True) for number in before]


def test_a_second_try_at_a_restore_keeps_the_data_from_before_the_first(world, members):
    before = members[0].id
    order_restore(world)
    members[0]._start_etcd()
    order_restore(world, generation="3", abandoned=["2"])
    world.start_all()
    assert_one_whole_cluster(world, foundings=3)
    assert (members[0].volume / "data.old/member/wal").read_text() == str(before)
