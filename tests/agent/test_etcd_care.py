"""Backups and defragmentation."""

import hashlib
from datetime import timedelta
from pathlib import Path

import pytest

from pulumi_keelson.agent.etcd import backups, defragment, etcdctl
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import FakeMachine, aws_error

DATA = bytes(range(256)) * 5000  # more than one read
SNAPSHOT = DATA + hashlib.sha256(DATA).digest()
OLD = [f"2020010{day}T000000Z.db" for day in (1, 2, 3, 4)]
LEADER, SECOND, THIRD = ADDRESSES = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]


class Etcd:
    def __init__(self):
        self.leading, self.snapshot, self.down = True, SNAPSHOT, set()
        self.fragmented, self.defragmented, self.dies_of_defrag = set(ADDRESSES), [], False

    def client(world, cluster, addresses=("127.0.0.1",)):
        [address] = addresses

        class Client:
            def __init__(self):
                self.cluster = cluster

            def is_leader(self):
                return world.leading

            def members(self):
                return [etcdctl.Member(ip, ip, etcdctl.peer_url(cluster, ip), False) for ip in ADDRESSES]

            def check_quorum(self):
                if address in world.down:
                    raise Failure(f"{address} is down")

            def status(self):
                self.check_quorum()
                return {
                    "dbSize": 900 << 20,
                    "dbSizeInUse": (100 if address in world.fragmented else 800) << 20,
                }

            def call(self, *words, seconds):
                if words == ("defrag",):
                    world.defragmented.append(address)
                    world.down |= {address} if world.dies_of_defrag else set()
                else:
                    Path(words[-1]).write_bytes(world.snapshot)

        return Client()


@pytest.fixture
def world(monkeypatch, tmp_path):
    made = Etcd()
    monkeypatch.setattr(etcdctl, "Client", made.client)
    monkeypatch.setattr(backups, "STATE", tmp_path)
    monkeypatch.setattr(backups, "LAST_COPIED", tmp_path / "last-copied")
    monkeypatch.setattr(backups, "run", lambda *command, timeout: "")
    return made


@pytest.fixture
def master():
    machine = FakeMachine()
    for key in ["keys.json", *(layout.BACKUPS + name for name in OLD)]:
        backups.backup_bucket(machine).write(key, "old")
    return machine


def kept(master):
    return backups.backup_bucket(master).names(layout.BACKUPS)


def test_a_backup_drops_only_the_oldest_past_the_limit(world, master):
    name = backups.take(master)
    assert kept(master) == [*OLD[2:], name]
    assert master.bucket.client.objects["backups", layout.BACKUPS + name] == SNAPSHOT
    assert backups.backup_bucket(master).read("keys.json") == "old"


@pytest.mark.parametrize("damaged", [b"", SNAPSHOT[:-1], b"x" + SNAPSHOT[1:], DATA], ids=range(4))
def test_a_damaged_snapshot_is_not_kept_and_costs_no_good_one(world, master, tmp_path, damaged):
    world.snapshot = damaged
    with pytest.raises(Failure, match="checksum"):
        backups.take(master)
    assert (kept(master), list(tmp_path.iterdir())) == (OLD, [])


def test_a_snapshot_that_can_not_be_restored_is_not_kept(world, master, monkeypatch):
    def run(*command, timeout):
        if "restore" in command:
            raise Failure("etcdutl exited with 1")

    monkeypatch.setattr(backups, "run", run)
    with pytest.raises(Failure, match="etcdutl"):
        backups.take(master)
    assert kept(master) == OLD


def test_a_copy_that_fails_costs_no_backup_and_is_made_later(world, master, monkeypatch):
    master.cluster["backups"]["copyTo"], s3 = "s3://dr/shop", master.bucket.client
    put = s3.put_object

    def denying(Bucket, **rest):
        if Bucket == "dr":
            raise aws_error("AccessDenied")
        put(Bucket=Bucket, **rest)

    with monkeypatch.context() as patch:
        patch.setattr(s3, "put_object", denying)
        name = backups.take(master)
        with pytest.raises(Failure, match=f"s3://dr/shop/etcd/{name}: .*AccessDenied"):
            backups.copy_if_missing(master)
    backups.copy_if_missing(master)
    assert s3.objects["dr", f"shop/etcd/{name}"] == SNAPSHOT
    s3.objects["dr", f"shop/etcd/{name}"] = b"another cluster's"
    backups.LAST_COPIED.unlink()
    backups.copy_if_missing(master)
    assert s3.objects["dr", f"shop/etcd/{name}"] == b"another cluster's"


def test_a_member_that_is_cut_off_takes_no_backup(world, master):
    world.down = {"127.0.0.1"}
    with pytest.raises(Failure, match="is down"):
        backups.take(master)
    assert kept(master) == OLD


@pytest.mark.parametrize(
    ("leading", "minutes", "taken"), [(True, 61, True), (True, 50, False), (False, 61, False)]
)
def test_the_leader_takes_one_backup_per_interval(world, master, leading, minutes, taken):
    world.leading, s3 = leading, master.bucket.client
    s3.modified = {key: time - timedelta(minutes=minutes) for key, time in s3.modified.items()}
    backups.take_if_due(master)
    assert (kept(master) != OLD) is taken


@pytest.mark.parametrize(
    ("state", "order"),
    [({}, [SECOND, THIRD, LEADER]), ({"fragmented": {THIRD}}, [THIRD]), ({"leading": False}, [])],
)
def test_the_leader_defragments_those_that_need_it_and_itself_last(world, master, state, order):
    vars(world).update(state)
    defragment.defragment(master)
    assert world.defragmented == order


@pytest.mark.parametrize(("state", "order"), [({"down": {THIRD}}, []), ({"dies_of_defrag": True}, [SECOND])])
def test_no_member_is_blocked_while_another_is_down(world, master, state, order):
    vars(world).update(state)
    with pytest.raises(Failure, match="is down"):
        defragment.defragment(master)
    assert world.defragmented == order
