"""What the operator can ask of a machine's agent, and the answers. Both go through the bucket.

A request's class names its action and the type of its result, and its fields are the action's arguments.
"""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, get_origin

from .documents import MalformedDocument, checked, optional, required
from .inspection import Inspection
from .version import VERSION

Result = TypeVar("Result")


@dataclass(frozen=True)
class Request(Generic[Result]):
    action: ClassVar[str]

    def to_document(self, request_id: str) -> dict[str, Any]:
        # An agent refuses an argument that it doesn't know, so one that has its default value is not sent.
        arguments = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        return {"id": request_id, "action": self.action, "arguments": arguments}

    def read_result(self, document: object) -> Result:
        """Turn the `result` in the agent's answer into this request's type of result. Most have none."""
        return cast(Result, None)


@dataclass(frozen=True)
class Inspect(Request[Inspection]):
    """Check the machine's etcd members and its API server."""

    action = "inspect"

    def read_result(self, document: object) -> Inspection:
        return Inspection.from_document(document)


@dataclass(frozen=True)
class InspectNodes(Request[dict[str, bool]]):
    """Tell whether each Node is Ready, by its instance's id. Only a master can, from version 2."""

    action = "inspect-nodes"

    def read_result(self, document: object) -> dict[str, bool]:
        return {instance: checked(ready, bool) for instance, ready in checked(document, dict).items()}


@dataclass(frozen=True)
class Synchronise(Request[None]):
    """Reread the settings in the bucket and renew certificates now, and not within the next minute."""

    action = "synchronise"


@dataclass(frozen=True)
class LabelNodes(Request[None]):
    """Give every Node its group's labels and taints. Only a master can."""

    action = "label-nodes"


@dataclass(frozen=True)
class Resolve(Request[str]):
    """Look up `name` at the DNS server `server`. The result is a line that gives the address."""

    action = "resolve"
    name: str
    server: str

    def read_result(self, document: object) -> str:
        return checked(document, str)


@dataclass(frozen=True)
class BackUp(Request[str]):
    """Back up the main etcd cluster. The result is the backup's name."""

    action = "back-up"
    prune: bool = True  # whether to delete the oldest backups beyond the number to keep

    def read_result(self, document: object) -> str:
        return checked(document, str)


@dataclass(frozen=True)
class RemoveMember(Request[None]):
    """Remove a member from an etcd cluster of which this machine holds another."""

    action = "remove-member"
    cluster: str
    member_id: str


@dataclass(frozen=True)
class StopApi(Request[None]):
    """Halt the agent's boot and upkeep, and stop the machine's API server if it has one."""

    action = "stop-api"


@dataclass(frozen=True)
class StopEtcd(Request[None]):
    """Stop the machine's etcd members."""

    action = "stop-etcd"


@dataclass(frozen=True)
class Restart(Request[None]):
    """Run the boot's steps again, which starts whatever was stopped."""

    action = "restart"


@dataclass(frozen=True)
class Apply(Request[None]):
    """Put new files on trial, from version 3. The answer comes at once, and the status tells the outcome."""

    action = "apply"
    files: dict[str, str]
    seconds: int  # after which the machine undoes the change, unless it is up
    reboots: bool = False
    renews_pods: bool = False  # the DaemonSets' pods on it start anew
    needs_ready_node: bool = False


@dataclass(frozen=True)
class TakeKeys(Request[None]):
    """Take up the keys that the bucket's record names, and run the boot's steps again. From version 4."""

    action = "take-keys"


@dataclass(frozen=True)
class ForgetRetiredKeys(Request[list[str]]):
    """Take out of the API's objects what trusts a retired key. Only a master can, from version 4.

    The result names the Secrets whose service-account tokens are issued anew.
    """

    action = "forget-retired-keys"
    is_restored: bool = False  # the Secrets are then also rewritten, in the background

    def read_result(self, document: object) -> list[str]:
        return [checked(name, str) for name in checked(document, list)]


@dataclass(frozen=True)
class Ring(Request[bool]):
    """Tell a worker through its Node that it has a request. The result is whether it has a Node."""

    action = "ring"
    instance_id: str

    def read_result(self, document: object) -> bool:
        return checked(document, bool)


@dataclass(frozen=True)
class ReadLogs(Request[dict[str, list[str]]]):
    """Return the last lines of each program's log, or of one program's, without secrets. From version 4."""

    action = "read-logs"
    lines: int
    program: str = ""

    def read_result(self, document: object) -> dict[str, list[str]]:
        logs = checked(document, dict).items()
        return {name: [checked(line, str) for line in checked(log, list)] for name, log in logs}


@dataclass(frozen=True)
class CountPolicies(Request[int]):
    """Ask a master how many NetworkPolicies there are. From version 4."""

    action = "count-policies"

    def read_result(self, document: object) -> int:
        return checked(document, int)


REQUEST_TYPES: dict[str, type[Request[Any]]] = {kind.action: kind for kind in Request.__subclasses__()}


def read_request(document: object) -> Request[Any]:
    """Return the request in a document. An unknown action or argument, or a wrong type, is refused."""
    action, arguments = required(document, "action", str), required(document, "arguments", dict)
    if action not in REQUEST_TYPES:
        raise MalformedDocument(f"its agent speaks protocol version {VERSION}, which has no such request")
    try:
        request = REQUEST_TYPES[action](**arguments)
    except TypeError as error:
        raise MalformedDocument(f"its agent speaks protocol version {VERSION}, in which {error}") from None
    for field in fields(request):
        required(vars(request), field.name, cast(type, get_origin(field.type) or field.type))
    return request


@dataclass(frozen=True)
class Answer:
    """An agent's answer to the request with this id: an error, or else the result as JSON data."""

    id: str
    result: object = None
    error: str | None = None

    def to_document(self) -> dict[str, Any]:
        outcome = {"result": self.result} if self.error is None else {"error": self.error}
        return {"id": self.id, **outcome}

    @classmethod
    def from_document(cls, document: object) -> Self:
        values, error = checked(document, dict), optional(document, "error", str)
        if error is None and "result" not in values:
            raise MalformedDocument("an answer needs a result or an error")
        return cls(required(document, "id", str), values.get("result"), error)
