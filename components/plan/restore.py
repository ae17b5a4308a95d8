"""Decides what etcd main's founding record becomes when a restore begins, is tried again or is undone."""

from collections.abc import Set
from dataclasses import dataclass

from ..protocol.etcd import FoundingRecord


@dataclass(frozen=True)
class Generations:
    """What the bucket says of etcd main's data."""

    record: FoundingRecord | None
    held: Set[str]  # the generations that members say they hold

    @property
    def restore_under_way(self) -> FoundingRecord | None:
        """The record of a restore whose data has taken no write, and may therefore be dropped."""
        record = self.record
        # A record that is out of date may say "not founded" of a generation that members already hold.
        is_waiting = record and record.snapshot and not (record.is_founded or record.generation in self.held)
        return record if is_waiting else None

    def has_founded(self, generation: str | None) -> bool:
        return bool(self.record and self.record.generation == generation and not self.restore_under_way)


def record_for_restore(now: Generations, generation: str, founder: str, snapshot: str) -> FoundingRecord:
    """Return the record that orders a restore. It gives up any other that is under way."""
    if earlier := now.restore_under_way:
        abandoned = (*earlier.abandoned, earlier.generation)
        return FoundingRecord(generation, founder, False, snapshot, earlier.replaces, abandoned)
    if now.record is None:
        return FoundingRecord(generation, founder, False, snapshot)
    return FoundingRecord(generation, founder, False, snapshot, now.record.generation, now.record.abandoned)


def record_for_undo(under_way: FoundingRecord) -> FoundingRecord | None:
    """Return the record that makes the former data the cluster's again, or None if that data isn't known."""
    if under_way.replaces is None:
        return None
    abandoned = (*under_way.abandoned, under_way.generation)
    return FoundingRecord(under_way.replaces, under_way.founder, True, abandoned=abandoned)
