"""Reads the output of `pulumi preview --json`, dropping property values, which may be keys or very long."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from ..protocol.revisions import launch_part
from ..render.input_layout import nested
from .errors import ReviewError

# What deleting each type of resource loses, worst first.
HOLDS_DATA = {
    "aws:ebs/volume:Volume": "an etcd member's data",
    "aws:s3/bucket:Bucket": "a bucket, with all that it holds",
    "aws:s3/bucketV2:BucketV2": "a bucket, with all that it holds",
    "tls:index/privateKey:PrivateKey": "a private key",
    "random:index/randomBytes:RandomBytes": "a key",
    "random:index/randomPassword:RandomPassword": "a key",
    "aws:kms/key:Key": "a key, and so all that it encrypts",
    "aws:ebs/snapshot:Snapshot": "a volume's snapshot",
    "aws:route53/zone:Zone": "a hosted zone's records",
    "aws:cloudwatch/logGroup:LogGroup": "logs",
    "kubernetes:core/v1:Namespace": "a namespace, with all that it holds",
    "kubernetes:core/v1:PersistentVolume": "a volume's data",
    "kubernetes:core/v1:PersistentVolumeClaim": "a volume's data",
    "kubernetes:core/v1:Secret": "a Secret",
    "kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition": "every object of its kind",
}
_KEY_OBJECTS = ("-backups-keys", ".key")  # of the bucket's objects, the rest can be written again
_ROLLS = ("keelson:ControlPlaneRoll", "keelson:NodeRoll")
_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"  # Pulumi's stand-in for a value that only `up` will know
# The steps of a replacement count as one change. Steps that map to None change nothing.
_ACTIONS = {
    **dict.fromkeys(("replace", "create-replacement", "delete-replaced", "import-replacement"), "replace"),
    **dict.fromkeys(("same", "read", "read-replacement", "refresh", "discard", "discard-replaced")),
    "remove-pending-replace": None,
}
_ORDER = ("delete", "replace", "update", "create")


class _PreviewModel(BaseModel):
    """The base of the preview's models. It drops undeclared fields, so that a dump is safe to publish."""

    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)


class _Group(_PreviewModel):
    pool: str
    revision: str


class _Inputs(_PreviewModel):
    groups: dict[str, _Group] = {}

    @model_validator(mode="before")
    @classmethod
    def _keep_readable_groups(cls, inputs: Any) -> Any:
        """Skip the groups that are secret or not yet known, for which Pulumi gives text and no map."""
        if not (isinstance(inputs, dict) and isinstance(inputs.get("groups"), dict)):
            return {}
        groups = {name: group for name, group in inputs["groups"].items() if isinstance(group, dict)}
        return nested(inputs | {"groups": groups, "settings": {}})


class _State(_PreviewModel):
    retain_on_delete: bool = False
    inputs: _Inputs = _Inputs()

    @model_validator(mode="before")
    @classmethod
    def _drop_inputs_unless_roll(cls, state: Any) -> Any:
        if isinstance(state, dict) and not str(state.get("type", _ROLLS[0])).endswith(_ROLLS):
            return state | {"inputs": {}}
        return state


class _Step(_PreviewModel):
    op: str
    urn: str
    old_state: _State = _State()
    new_state: _State = _State()
    diff_reasons: list[str] = []
    replace_reasons: list[str] = []


class _Diagnostic(_PreviewModel):
    message: str = ""
    severity: str = "info"


class ResourceChange(BaseModel):
    action: str
    type: str
    name: str
    properties: list[str]
    loses: str | None


class Preview(_PreviewModel):
    steps: list[_Step] = []
    diagnostics: list[_Diagnostic] = []
    change_summary: dict[str, int] = {}

    @model_validator(mode="after")
    def _keep_errors_and_warnings(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("it has no steps, diagnostics or changeSummary")
        # What a program prints arrives as info, and could be anything.
        self.diagnostics = [found for found in self.diagnostics if found.severity in ("error", "warning")]
        return self

    @classmethod
    def failed(cls, message: str) -> Self:
        return cls.model_validate({"diagnostics": [{"severity": "error", "message": message}]})

    def messages(self, severity: str) -> list[str]:
        texts = (" ".join(found.message.split()) for found in self.diagnostics if found.severity == severity)
        return list(dict.fromkeys(text.removeprefix(f"{severity}: ") for text in texts))

    def changes(self) -> list[ResourceChange]:
        """Return the resource changes: first those that lose data, then the most disruptive."""
        found: dict[str, ResourceChange] = {}
        for step in self.steps:
            if action := _ACTIONS.get(step.op, step.op):
                change = found.setdefault(f"{action} {step.urn}", _change(action, step))
                change.properties = change.properties or step.replace_reasons or step.diff_reasons
                change.loses = change.loses or _change(action, step).loses
        return sorted(found.values(), key=_rank)

    def rolled_groups(self) -> list[str]:
        """Return the groups that will roll, because their launch differs from that in Pulumi's state."""
        return self._differing(launch_part)

    def changed_groups(self) -> list[str]:
        """Return the other groups whose machines get new files, in place if that is enough."""
        return [pool for pool in self._differing(str) if pool not in self.rolled_groups()]

    def _differing(self, part: Callable[[str], str]) -> list[str]:
        found: dict[str, None] = {}
        for step in self.steps:
            before = step.old_state.inputs.groups
            for name, group in step.new_state.inputs.groups.items():
                is_known = name in before and group.revision != _UNKNOWN
                if is_known and part(group.revision) != part(before[name].revision):
                    found[group.pool] = None
        return list(found)


def _change(action: str, step: _Step) -> ResourceChange:
    # urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME
    *_, types, name = ["", *step.urn.split("::", 3)]
    kind = types.rpartition("$")[2]
    is_key = kind.startswith("aws:s3/bucketObject") and name.endswith(_KEY_OBJECTS)
    is_deleted = action in ("delete", "replace") and not step.old_state.retain_on_delete
    loses = ("a stored key" if is_key else HOLDS_DATA.get(kind)) if is_deleted else None
    if action == "delete" and not is_deleted:
        action = "forget"  # it leaves Pulumi's state, and stays in AWS
    return ResourceChange(action=action, type=kind, name=name, properties=[], loses=loses)


def _rank(change: ResourceChange) -> tuple[int, int]:
    def place(item: str, among: list[str]) -> int:
        return among.index(item) if item in among else len(among)

    loss = place(change.type, list(HOLDS_DATA)) if change.loses else len(HOLDS_DATA) + 1
    return loss, place(change.action, list(_ORDER))


def parse_preview(source: bytes) -> Preview:
    try:
        return Preview.model_validate_json(source)
    except ValidationError as refusal:
        first = refusal.errors(include_input=False)[0]
        cause = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
        raise ReviewError(f"is not the output of `pulumi preview --json` ({cause})") from None


def read_preview(path: Path) -> Preview:
    try:
        return parse_preview(path.read_bytes())
    except OSError as error:
        raise ReviewError(f"can't be read: {error.strerror}") from None
