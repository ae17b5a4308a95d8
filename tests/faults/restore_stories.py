"""What a user does around a restore of etcd."""

from pulumi_keelson.operations import records, restore
from pulumi_keelson.operations.errors import OPERATIONAL_ERRORS
from pulumi_keelson.protocol.etcd import read_record
from tests.faults.stories import PATIENCE, Story
from tests.operations import updates
from tests.operations.simulated_etcd import BACKUP, REFUSED_BACKUP


class Restore(Story):
    """A restore, which is one step. It is run again after a kill, or undone if the user reverts."""

    backup = BACKUP

    def prepare(self):
        super().prepare()
        self.world.etcd.back_up(REFUSED_BACKUP)

    def work(self):
        is_under_way, can_undo = self._progress()
        if self.chapter.config != "reverted":
            has_note = self.world.bucket.read(records.RESTORE)
            self.restore(None if has_note else self.backup)  # with no name, it must keep its choice
        elif is_under_way and can_undo:
            self.undo()
        return True

    def _progress(self):
        """Return whether a restore has begun and not taken effect, and whether it can be undone."""
        world = self.world
        note, record = world.bucket.read(records.RESTORE), read_record(world.bucket, "main")[0]
        live = world.etcd.generations["main"]
        if record and record.snapshot and record.generation != live:
            return True, bool(record.replaces)
        return bool(note and record and note["generation"] != live), True

    def end_run(self, **changes):
        etcd = self.world.etcd
        assert etcd.restored_from in (None, BACKUP), f"{etcd.restored_from} was restored, which nobody chose"
        super().end_run(**changes)

    def after_success(self):
        if self.chapter.config != "reverted":
            assert self.world.etcd.restored_from == BACKUP, "the restore ended well, and restored nothing"
        self.end_run(stage="ended")

    def after_failure(self, report):
        self.end_run(stage="stopped")

    def mend(self, names_hung_machines):
        """Run `up`. If that stops and says so, finish or undo the restore, and run it again."""
        world = self.world
        world.heal()
        world.settle()
        is_under_way, can_undo = self._progress()
        try:
            restore.refuse_during_restore(world.connection)
            assert not (is_under_way and can_undo), "a roll began in the middle of a restore"
            updates.up(world, self.operation.before)
        except OPERATIONAL_ERRORS as failure:
            self.take_way_out(str(failure))
            updates.up(world, self.operation.before)
        self.end_run(stage="over")

    def take_way_out(self, report):
        world = self.world
        assert "keelson etcd restore" in report, f"`up` names no way out:\n{report}"
        world.settle()
        if self.backup != BACKUP and all(self._progress()) and world.etcd.has_data("main"):
            self.undo()
        else:
            self.restore(BACKUP)

    def undo(self):
        world, data = self.world, self.world.etcd.generations["main"]
        world.is_restoring = True
        restore.undo(world.connection, PATIENCE)
        world.is_restoring = False
        assert world.etcd.generations["main"] == data, "a restore was undone, and its data is served"

    @property
    def choices(self):
        return min(1, super().choices)


class RefusedRestore(Restore):
    """A restore of a backup that etcd can't start from."""

    backup = REFUSED_BACKUP
