"""What the cluster's bucket holds about etcd: the list of members, and the record of each founding."""

from dataclasses import dataclass
from typing import Any, Self

from . import layout
from .bucket import Bucket
from .documents import checked, optional, required

QUOTA_BYTES = 4 << 30  # the default, and the most: a snapshot must fit one S3 PUT, which takes 5 GB


@dataclass(frozen=True)
class FoundingRecord:
    """Says which data is an etcd cluster's own. Its founding, and each restore, begins a generation."""

    generation: str
    founder: str
    is_founded: bool
    snapshot: str | None = None  # the backup that the generation begins from
    replaces: str | None = None  # the generation that was the cluster's before this restore
    abandoned: tuple[str, ...] = ()  # the generations of restores that were given up before they were founded

    def to_document(self) -> dict[str, Any]:
        more = {"snapshot": self.snapshot, "replaces": self.replaces, "abandoned": list(self.abandoned)}
        document = {"generation": self.generation, "founder": self.founder, "founded": self.is_founded}
        return document | {key: value for key, value in more.items() if value}

    @classmethod
    def from_document(cls, document: object) -> Self:
        return cls(
            required(document, "generation", str),
            required(document, "founder", str),
            required(document, "founded", bool),
            optional(document, "snapshot", str),
            optional(document, "replaces", str),
            tuple(checked(one, str) for one in optional(document, "abandoned", list) or ()),
        )


def read_record(bucket: Bucket, cluster: str) -> tuple[FoundingRecord | None, str | None]:
    """Return the cluster's record, and its version in the bucket."""
    document, version = bucket.read_with_version(layout.etcd_record(cluster))
    return (None if document is None else FoundingRecord.from_document(document)), version


def swap_record(bucket: Bucket, cluster: str, record: FoundingRecord, version: str | None) -> bool:
    """Write the record if it is still at `version`. Return whether the bucket now holds it."""
    is_written = bucket.swap(layout.etcd_record(cluster), record.to_document(), version)
    # If the reply to a write is lost, the SDK's second try is refused because of the first.
    return is_written or read_record(bucket, cluster)[0] == record


def held_generations(bucket: Bucket) -> dict[str, str | None]:
    """Return the generation that each member of etcd main last held, or None if it never held data."""
    said = {name: bucket.read(layout.held_data(name)) for name in bucket.names(layout.HELD_DATA)}
    return {name: optional(note, "generation", str) for name, note in said.items() if note}


def member_names(bucket: Bucket, cluster: str) -> list[str]:
    """Return the name of every member that has a volume, including those being added or removed."""
    return sorted(name.removesuffix(".json") for name in bucket.names(layout.etcd_members(cluster)))
