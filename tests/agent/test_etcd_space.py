"""etcd near its quota, and the way back from a NOSPACE alarm."""

from contextlib import nullcontext

import pytest

from pulumi_keelson.agent.etcd import etcdctl, space
from pulumi_keelson.agent.etcd.member import LocalMember
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import FakeMachine

ADDRESSES = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]


class Etcd:
    """Three members with a quota of 1,000 MiB. The first is the machine's own."""

    def __init__(self):
        self.live, self.history, self.sizes = 100, 900, dict.fromkeys(ADDRESSES, 1000)
        self.is_full, self.leads, self.down, self.changes = True, True, set(), []

    def call(self, client, *words, seconds=5):
        address = client.addresses[0].replace("127.0.0.1", ADDRESSES[0])
        if address in self.down:
            raise Failure("connection refused")
        if words[0] == "compaction":
            if not self.history:
                raise Failure("mvcc: required revision has been compacted")
            self.history = 0
        elif words[0] == "defrag":
            self.sizes[address] = self.live + self.history
        elif words == ("alarm", "disarm"):
            self.is_full = False
        else:
            return ""
        self.changes.append(words[0])
        return ""

    def status(self, client):
        size = self.sizes[client.addresses[0].replace("127.0.0.1", ADDRESSES[0])] << 20
        errors = ["memberID:1 alarm:NOSPACE "] if self.is_full else []
        header = {"member_id": 1, "revision": 7}
        return {
            "dbSize": size,
            "dbSizeInUse": min(size, (self.live + self.history) << 20),
            "errors": errors,
            "leader": 2 - self.leads,
            "header": header,
        }


@pytest.fixture
def etcd(monkeypatch):
    made = Etcd()
    members = [etcdctl.Member(ip, ip, etcdctl.peer_url("main", ip), False) for ip in ADDRESSES]
    monkeypatch.setattr(etcdctl.Client, "call", lambda *words, **options: made.call(*words, **options))
    monkeypatch.setattr(etcdctl.Client, "status", lambda client: made.status(client))
    monkeypatch.setattr(etcdctl.Client, "members", lambda client: members)
    monkeypatch.setattr(LocalMember, "quota", 1000 << 20)
    return made


def test_a_cluster_that_is_full_of_history_takes_writes_again(etcd):
    space.keep_within_quota(FakeMachine())
    assert etcd.changes == ["compaction", "defrag", "defrag", "defrag", "alarm"]


def test_one_that_is_full_of_objects_says_so_and_blocks_no_member_again_until_some_are_deleted(etcd):
    etcd.live, etcd.history = 990, 10
    for _ in range(2):
        with pytest.raises(Failure, match=r"etcd main is full, at 990 of 1000 MiB.*Delete objects"):
            space.keep_within_quota(FakeMachine())
    assert etcd.changes.count("defrag") == 3
    etcd.live, etcd.history = 490, 500
    space.keep_within_quota(FakeMachine())
    assert not etcd.is_full


@pytest.mark.parametrize("state", [{"leads": False}, {"down": {ADDRESSES[2]}}])
def test_only_the_leader_of_a_whole_cluster_blocks_members(etcd, state):
    vars(etcd).update(state)
    with pytest.raises(Failure):
        space.keep_within_quota(FakeMachine())
    assert ("defrag" in etcd.changes, etcd.is_full) == (False, True)


def test_a_warning_comes_before_the_quota_and_drops_no_history(etcd):
    etcd.is_full, etcd.sizes[ADDRESSES[0]] = False, 800
    space.keep_within_quota(FakeMachine())
    etcd.sizes[ADDRESSES[0]] = 801
    with pytest.raises(Failure, match="etcd main holds 801 of 1000 MiB"):
        space.keep_within_quota(FakeMachine())
    assert etcd.changes == []


@pytest.mark.parametrize(("live", "leads", "defragmented"), [(499, True, 3), (500, True, 0), (499, False, 0)])
def test_the_warning_ends_once_deleted_objects_have_left_half_of_the_quota_free(
    etcd, live, leads, defragmented
):
    vars(etcd).update(is_full=False, live=live, history=0, leads=leads)
    with nullcontext() if defragmented else pytest.raises(Failure, match="will refuse writes"):
        space.keep_within_quota(FakeMachine())
    assert etcd.changes == ["defrag"] * defragmented
