"""When a member founds, joins or refuses, against a model of etcd's membership rules."""

import json
import shutil
from itertools import count

import pytest
import yaml

from pulumi_keelson.agent.etcd import backups, etcdctl
from pulumi_keelson.agent.etcd import member as etcd_member
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import S3, FakeMachine

RECORD = layout.etcd_record("main")


class Member(etcd_member.LocalMember):
    def __init__(self, world, index):
        super().__init__(FakeMachine(f"master-{index}", index + 1, world.s3), "main")
        self.world, self.running = world, False
        self.volume = world.folder / self.name
        self.data, self.generation_file = self.volume / "data", self.volume / "generation"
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
        return int((self.data / "member/wal").read_text()) if self.has_data else None


class World:
    """Plays systemd, etcd and etcdctl. A member's id lies in its data, as with etcd."""

    def __init__(self, folder):
        self.folder, self.s3, self.ids, self.local = folder, S3(), count(10), None
        self.clusters = []  # every one that was ever founded: its entries, by id
        self.members = [Member(self, index) for index in range(3)]
        self.bucket = self.members[0].machine.bucket

    def cluster_of(self, member):
        return next((cluster for cluster in self.clusters if member.id in cluster), {})

    def voters(self):
        return sorted(entry["name"] for entry in self.clusters[-1].values() if not entry["isLearner"])

    def add(self, cluster, url, learner):
        if any(entry["peerURLs"] == [url] for entry in cluster.values()):
            raise Failure("Peer URLs already exists")
        number = next(self.ids)
        cluster[number] = {"ID": number, "peerURLs": [url], "isLearner": learner}

    def systemctl(self, *command):
        member, config = self.local, yaml.safe_load((self.folder / "etcd-main.yaml").read_text())
        if not member.has_data:
            if config["initial-cluster-state"] == "new":
                self.clusters.append({})
                self.add(self.clusters[-1], member.peer_url, learner=False)
            entries = {entry["peerURLs"][0]: entry for entry in self.clusters[-1].values()}
            assert {part.partition("=")[2] for part in config["initial-cluster"].split(",")} == entries.keys()
            assert "name" not in entries[member.peer_url], "etcd panics on a member that lost its log"
            entries[member.peer_url]["name"] = member.name
            (member.data / "member").mkdir(parents=True)
            (member.data / "member/wal").write_text(str(entries[member.peer_url]["ID"]))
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
def world(tmp_path, monkeypatch):
    made = World(tmp_path)
    monkeypatch.setattr(etcd_member, "CONFIGS", tmp_path)
    monkeypatch.setattr(etcd_member, "install_service", lambda *arguments, **settings: None)
    monkeypatch.setattr(etcd_member, "run", made.systemctl)
    monkeypatch.setattr(
        etcdctl.Client, "call", lambda *arguments, **options: made.etcdctl(*arguments, **options)
    )
    return made


@pytest.fixture
def members(world):
    for member in world.members:
        member.start()
    assert_one_whole_cluster(world)
    return world.members


def assert_one_whole_cluster(world, foundings=1):
    assert (len(world.clusters), world.voters()) == (foundings, ["master-0", "master-1", "master-2"])
    assert len(world.clusters[-1]) == 3
    assert world.bucket.read(RECORD)["founded"]


def test_of_rival_founders_one_wins(world):
    slow, quick, third = world.members
    swap = slow.machine.bucket.swap

    def overtaken(*arguments):
        quick.start()
        world.local = slow
        return swap(*arguments)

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


def test_a_new_generation_begins_from_its_snapshot_on_the_founder_alone(world, members, monkeypatch):
    restored = []
    monkeypatch.setattr(backups, "restore", lambda machine, name, *rest: restored.append((machine, name)))
    for member in members:
        member.stop()
    world.bucket.write(
        RECORD, {"generation": "2", "founder": "master-1", "founded": False, "snapshot": "a.db"}
    )
    with pytest.raises(Failure, match="master-1 has not founded"):
        members[0].start()
    for index in (1, 0, 2, 1):
        members[index].start()
    assert_one_whole_cluster(world, foundings=2)
    assert restored == [(members[1].machine, "a.db")]
    assert all((member.volume / "data.old/member/wal").exists() for member in members)
