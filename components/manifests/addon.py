"""Defines what an add-on consists of."""

from collections.abc import Callable
from dataclasses import dataclass

from ..render.mirrors import mirrored
from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from .identity import Document
from .objects import Object
from .versions import pinned


@dataclass(frozen=True)
class Site:
    """The facts about the cluster that an add-on needs to build its objects."""

    spec: ClusterSpec
    names: Names
    cloud_config: object  # text, or a Pulumi Output of it while the VPC's id is unknown

    def image(self, program: str) -> str:
        return mirrored(self.spec, pinned(self.spec, program))


@dataclass(frozen=True)
class Addon:
    account: str  # the service account that has its AWS role
    programs: tuple[str, ...]
    objects: Callable[[Site], list[Object]]
    statements: Callable[[ClusterSpec, Names], list[Document]] | None = None


def allow(sid: str, actions: list[str], resources: list[str], **conditions: Document) -> Document:
    statement = {"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": resources}
    return statement | ({"Condition": conditions} if conditions else {})


def actions(service: str, *names: str) -> list[str]:
    """Return IAM actions of the form `service:Name`. Each argument holds names separated by spaces."""
    return [f"{service}:{name}" for line in names for name in line.split()]
