"""etcd's members and volumes in a simulated cluster. The agents' own planner decides how one starts."""

from dataclasses import replace

from pulumi_keelson.plan import member_start
from pulumi_keelson.plan.member_start import MemberFacts, Peers, Step, Wait
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.etcd import FoundingRecord, held_generations, member_names, read_record
from tests.operations.test_snapshots import snapshot

SNAPSHOT = snapshot()
BACKUP, REFUSED_BACKUP, NEWEST_BACKUP = "1.db", "0.db", "2.db"  # etcd can't start from the second


class Etcd:
    """A member's id is its name. It joins and votes in one step, and a restore takes effect in one."""

    def __init__(self, bucket):
        self.bucket, self.backups = bucket, Bucket(bucket.client, "backups")
        self.voters = {}  # by cluster
        self.generations = {}  # by cluster: the one that its voters serve
        self.volumes = {}  # by cluster and member: the generation of its data
        self.restored_from, self._started = None, []

    def holders(self, cluster):
        """Return the voters whose volumes have the cluster's data."""
        live = self.generations.get(cluster)
        return {name for name in self.voters.get(cluster, ()) if self.volumes.get((cluster, name)) == live}

    def has_data(self, cluster):
        return 2 * len(self.holders(cluster)) > len(self.voters[cluster])

    def with_quorum(self, cluster, running):
        up = running & self.holders(cluster)
        return up if 2 * len(up) > len(self.voters.get(cluster, ())) else set()

    def back_up(self, name=NEWEST_BACKUP):
        self.backups.client.put_object(Bucket="backups", Key=layout.BACKUPS + name, Body=SNAPSHOT)
        return name

    def keep_record(self):
        if self.bucket.text(layout.etcd_record("main")) is None:
            self._write("main", FoundingRecord(self.generations["main"], min(self.voters["main"]), True))

    def start(self, cluster, name, peers):
        """Start a member, given the others that have a quorum. Return why it doesn't start, or None."""
        for _ in Step:
            facts = self._facts(cluster, name, peers)
            step, record = member_start.next_step(facts), facts.record
            if isinstance(step, Wait):
                return step.reason
            if record is None:
                is_lost = step is Step.REWRITE_RECORD
                generation = facts.generation if is_lost else self.unused_generation()
                self._write(cluster, FoundingRecord(generation, name, is_lost))
                continue
            if step is Step.FOUND and record.snapshot == REFUSED_BACKUP:
                return "the snapshot can't be read"
            self._take(step, cluster, name, record, peers)
            if self.with_quorum(cluster, {name, *peers}) > peers:
                self._started.append((cluster, name, record))
            return None
        raise AssertionError("the record keeps changing")

    def report_starts(self):
        """Members start side by side, so none has seen what the others write once they vote."""
        while self._started:
            cluster, name, record = self._started.pop()
            self._write(cluster, replace(record, is_founded=True))
            if cluster == "main":
                self.bucket.write(layout.held_data(name), {"generation": record.generation})

    def unused_generation(self):
        records = [read_record(self.bucket, cluster)[0] for cluster in layout.ETCD_CLIENT_PORTS]
        used = {*self.volumes.values(), *self.generations.values(), *held_generations(self.bucket).values()}
        used |= {one for record in records if record for one in (record.generation, *record.abandoned)}
        return next(name for name in map(str, range(len(used) + 1)) if name not in used)

    def _take(self, step, cluster, name, record, peers):
        assert step is not Step.UNDO_RESTORE, f"{name} dropped data that may have taken writes"
        if step is Step.JOIN:
            assert peers, f"{name} set its data aside, with no quorum to join"
            self.voters[cluster] |= {name}
            self.volumes[cluster, name] = self.generations[cluster]
        elif step is Step.FOUND:
            if cluster == "main":
                assert record.snapshot or "main" not in self.voters, (
                    "an empty cluster was founded over an old one"
                )
                assert record.generation != self.generations.get("main"), "one restore was founded twice"
                self.restored_from = record.snapshot
            self.voters[cluster] = frozenset({name})
            self.generations[cluster] = self.volumes[cluster, name] = record.generation

    def _facts(self, cluster, name, peers):
        record, generation = read_record(self.bucket, cluster)[0], self.volumes.get((cluster, name))
        said = Peers.NO_QUORUM
        if peers:
            said = Peers.LIST_THIS_MEMBER if name in self.voters[cluster] else Peers.LACK_THIS_MEMBER
        facts = MemberFacts(cluster, name, record, generation is not None, generation, peers=said)
        if cluster != "main" or (record and record.is_founded):
            return facts
        if generation is None:
            self.bucket.swap(layout.held_data(name), {"generation": None}, None)
        return replace(
            facts,
            members=frozenset(member_names(self.bucket, cluster)),
            held=held_generations(self.bucket),
            has_backups=bool(self.backups.names(layout.BACKUPS)),
        )

    def _write(self, cluster, record):
        self.bucket.write(layout.etcd_record(cluster), record.to_document())
