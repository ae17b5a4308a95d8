"""Which generation of each key a cluster uses, and which it accepts. `rotation` counts the generations."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

from .documents import MalformedDocument, required

KINDS = ("authorities", "serviceAccountKey", "secretsKey")  # as the config names them


class Stage(IntEnum):
    TRUSTED = 1  # both generations are accepted, and the old one signs or encrypts
    USED = 2  # both are accepted, and the new one signs or encrypts
    DONE = 3


@dataclass(frozen=True, order=True)
class KeyState:
    """How far one kind of key has got from its old generation to its new one. Later states are greater."""

    new: int = 0
    stage: Stage = Stage.DONE
    old: int = 0

    @property
    def used(self) -> int:
        return self.old if self.stage is Stage.TRUSTED else self.new

    @property
    def trusted(self) -> list[int]:
        return [self.new] if self.stage is Stage.DONE else [self.old, self.new]

    def works_with(self, other: "KeyState") -> bool:
        return self.used in other.trusted and other.used in self.trusted

    def at(self, stage: Stage) -> "KeyState":
        return KeyState(self.new, stage, self.new if stage is Stage.DONE else self.old)

    def to_document(self) -> dict[str, Any]:
        return {"new": self.new, "stage": self.stage.name.lower(), "old": self.old}

    @classmethod
    def from_document(cls, document: object) -> Self:
        if (stage := required(document, "stage", str).upper()) not in Stage.__members__:
            raise MalformedDocument(f"a rotation has no stage {stage.lower()}")
        return cls(required(document, "new", int), Stage[stage], required(document, "old", int))


@dataclass(frozen=True)
class Trust:
    """The state of every kind of key. The default is that of a cluster which has never rotated one."""

    authorities: KeyState = KeyState()
    service_account_key: KeyState = KeyState()
    secrets_key: KeyState = KeyState()

    @classmethod
    def settled_at(cls, generations: dict[str, int]) -> Self:
        """Return the state in which each kind of key has this generation and no other."""
        counts = (int(generations.get(kind, 0)) for kind in KINDS)
        return cls(*(KeyState(count, Stage.DONE, count) for count in counts))

    @property
    def states(self) -> tuple[KeyState, KeyState, KeyState]:
        return self.authorities, self.service_account_key, self.secrets_key

    @property
    def is_settled(self) -> bool:
        return all(state.stage is Stage.DONE for state in self.states)

    def merged(self, other: "Trust") -> "Trust":
        """Return the later state of each key. Nothing goes back, so an old record revives no key."""
        return Trust(*map(max, self.states, other.states))

    def for_role(self, role: str) -> tuple[KeyState, ...]:
        """Return the states of the keys that a machine of this role has to do with."""
        if role.startswith("etcd"):
            return self.states[:1]
        return self.states[:2] if role == "worker" else self.states

    def locks_out(self, held: "Trust", role: str) -> bool:
        """True if a machine that holds `held` can no longer work with those that hold this state."""
        return not all(map(KeyState.works_with, self.for_role(role), held.for_role(role)))

    def to_document(self) -> dict[str, Any]:
        return {kind: state.to_document() for kind, state in zip(KINDS, self.states, strict=True)}

    @classmethod
    def from_document(cls, document: object) -> Self:
        return cls(*(KeyState.from_document(required(document, kind, dict)) for kind in KINDS))
