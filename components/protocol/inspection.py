"""What a control-plane machine finds when it is asked to check its etcd members and its API server."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from .documents import checked, optional, required


@dataclass(frozen=True)
class ListedMember:
    """An entry in an etcd cluster's own list of members."""

    id: str
    name: str  # empty until the member has started once
    is_learner: bool

    def to_document(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "learner": self.is_learner}

    @classmethod
    def from_document(cls, document: object) -> Self:
        return cls(
            required(document, "id", str),
            required(document, "name", str),
            required(document, "learner", bool),
        )


@dataclass(frozen=True)
class MemberHealth:
    """The state of one etcd member on the inspected machine."""

    is_healthy: bool  # it is in touch with a quorum
    is_leader: bool = False
    members: list[ListedMember] = field(default_factory=list)  # of its cluster; empty unless it is healthy

    def to_document(self) -> dict[str, Any]:
        members = [member.to_document() for member in self.members]
        return {"healthy": self.is_healthy, "leader": self.is_leader, "members": members}

    @classmethod
    def from_document(cls, document: object) -> Self:
        members = [ListedMember.from_document(member) for member in required(document, "members", list)]
        return cls(required(document, "healthy", bool), required(document, "leader", bool), members)


@dataclass(frozen=True)
class Inspection:
    """The result of an Inspect request. Without an API server, `api_names` and `api_problem` are None."""

    etcd: Mapping[str, MemberHealth]  # by cluster
    api_names: list[str] | None = None  # the names in the API server's certificate, if it is ready
    api_problem: str | None = None  # why it is not

    @property
    def serves_api(self) -> bool:
        return self.api_names is not None

    def to_document(self) -> dict[str, Any]:
        etcd = {cluster: member.to_document() for cluster, member in self.etcd.items()}
        document = {"etcd": etcd, "apiNames": self.api_names, "apiProblem": self.api_problem}
        # An operator of version 1 looks only at whether a key is there.
        return {key: value for key, value in document.items() if value is not None}

    @classmethod
    def from_document(cls, document: object) -> Self:
        etcd, names = required(document, "etcd", dict), optional(document, "apiNames", list)
        return cls(
            {cluster: MemberHealth.from_document(member) for cluster, member in etcd.items()},
            None if names is None else [checked(name, str) for name in names],
            optional(document, "apiProblem", str),
        )
