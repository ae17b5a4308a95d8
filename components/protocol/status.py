"""The status that every agent keeps in the bucket: how far its boot has got, and what fails."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from .documents import MalformedDocument, checked, optional, required
from .trust import Trust
from .version import UNREPORTED_VERSION, VERSION

_PROBLEM_PREFIX = "cannot "  # in the document, a failing duty is the key "cannot <duty>"


class Phase(StrEnum):
    BOOTING = "booting"
    READY = "ready"
    HALTED = "halted"  # the operator stopped it, to replace it or to restore etcd
    LEAVING = "leaving"  # AWS is about to terminate it, and it drains its Node


@dataclass(frozen=True)
class StepFailure:
    """Why a step of the boot failed the last time that it ran."""

    message: str
    log: list[str]  # the last lines from the service concerned
    is_permanent: bool  # trying again won't help

    def to_document(self) -> dict[str, Any]:
        return {"message": self.message, "log": self.log, "hopeless": self.is_permanent}

    @classmethod
    def from_document(cls, document: object) -> Self:
        log = [checked(line, str) for line in required(document, "log", list)]
        return cls(required(document, "message", str), log, required(document, "hopeless", bool))


@dataclass(frozen=True)
class Undone:
    """The last change in place, if it failed and the machine went back to its former files."""

    files: str  # the digest of those that failed
    reason: str

    def to_document(self) -> dict[str, Any]:
        return {"files": self.files, "reason": self.reason}

    @classmethod
    def from_document(cls, document: object) -> Self:
        return cls(required(document, "files", str), required(document, "reason", str))


@dataclass(frozen=True)
class Status:
    phase: str = Phase.BOOTING  # a Phase, unless the agent is newer than the reader
    step: str | None = None  # the step of the boot that is running
    failure: StepFailure | None = None
    problems: Mapping[str, str] = field(default_factory=dict)  # the error of each failing duty, by its name
    expires: str | None = None  # when the machine's first certificate expires, in ISO 8601
    released: bool = False  # it has drained its Node, and told its group to go on terminating it
    updated: str | None = None  # in ISO 8601
    protocol: int = VERSION
    metadata_endpoint: str | None = None  # where it reads instance metadata, which `verify` tries from a pod
    files: Mapping[str, str] = field(default_factory=dict)  # Keelson's files of user data, as it runs them
    first_software: str | None = None  # the digest of the software with which its first boot ended
    is_changing: bool = False  # new files are on trial, or being undone
    undone: Undone | None = None
    trust: Trust | None = None  # the keys that it holds. They are all in use once it is ready

    def to_document(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "phase": self.phase,
            "step": self.step,
            "failure": self.failure.to_document() if self.failure else None,
            "expires": self.expires,
            "released": self.released,
            "updated": self.updated,
            "metadataEndpoint": self.metadata_endpoint,
            "files": dict(self.files),
            "firstSoftware": self.first_software,
            "changing": self.is_changing,
            "undone": self.undone.to_document() if self.undone else None,
            "trust": self.trust.to_document() if self.trust else None,
            **{_PROBLEM_PREFIX + duty: problem for duty, problem in self.problems.items()},
        }

    @classmethod
    def from_document(cls, document: object) -> Self:
        step, failed = optional(document, "step", str), optional(document, "failure", dict)
        failure = StepFailure.from_document(failed) if failed else None
        if failure and not (step and failure.message):
            raise MalformedDocument("a failure needs its step and a message")
        return cls(
            phase=required(document, "phase", str),
            step=step,
            failure=failure,
            problems={
                key.removeprefix(_PROBLEM_PREFIX): checked(problem, str)
                for key, problem in checked(document, dict).items()
                if key.startswith(_PROBLEM_PREFIX) and problem
            },
            expires=optional(document, "expires", str),
            released=bool(optional(document, "released", bool)),
            updated=optional(document, "updated", str),
            protocol=optional(document, "protocol", int) or UNREPORTED_VERSION,
            metadata_endpoint=optional(document, "metadataEndpoint", str),
            files={
                path: checked(text, str) for path, text in (optional(document, "files", dict) or {}).items()
            },
            first_software=optional(document, "firstSoftware", str),
            is_changing=bool(optional(document, "changing", bool)),
            undone=Undone.from_document(undone) if (undone := optional(document, "undone", dict)) else None,
            trust=Trust.from_document(trust) if (trust := optional(document, "trust", dict)) else None,
        )
