"""Implements a Pulumi provider on top of the Terraform provider that the native plugin wraps."""

import json
from dataclasses import dataclass
from typing import Any

from google.protobuf import empty_pb2
from pulumi.runtime.proto import provider_pb2

from ..errors import SandboxError
from . import aws, planning, sdk, shapes
from .convert import to_pulumi, to_terraform
from .plugin import PartialFailure, Provider, diff_response, generated_name, type_token
from .terraform import State, Terraform
from .values import Properties, differences, differs_at, from_wire, keep_old, parse_path, secret, to_wire

# Pulumi keeps properties with two leading underscores in its state, and shows them to nobody.
STATE = "__terraform"
GENERATED = "__defaults"


@dataclass(frozen=True)
class Kind:
    """A Terraform resource type or data source, with its schema."""

    name: str
    shape: shapes.Shape

    @property
    def name_property(self) -> str | None:
        key = aws.NAME_PROPERTIES.get(self.name, "name")
        field = self.shape.fields.get(key)
        return key if field and field.settable and field.shape.kind == "string" else None

    def outputs(self, state: State, preview: bool = False) -> Properties:
        outputs: Properties = to_pulumi(state.attributes, self.shape)
        return outputs if preview else outputs | {STATE: secret(state.encode())}

    def stored(self, outputs: Properties) -> State:
        """Return a resource's Terraform state. As with the native plugin, an edit of its outputs counts."""
        if STATE not in outputs:
            raise SandboxError(
                "The native plugin made this resource, and the sandbox's stand-in can't manage it."
            )
        state = State.decode(outputs[STATE])
        for key, field in self.shape.fields.items():
            if field.shape.kind == "string" and field.name in outputs:
                state.attributes[key] = outputs[field.name]
        return state

    def inputs(self, state: State) -> Properties:
        settable = {field.name for field in self.shape.fields.values() if field.settable}
        outputs = to_pulumi(state.attributes, self.shape)
        return {name: value for name, value in outputs.items() if name in settable and value}


class Bridge(Provider):
    def __init__(self, package: str, engine_address: str, terraform: Terraform) -> None:
        super().__init__(package, engine_address)
        self._terraform = terraform
        self._kinds: dict[str, Kind] = {}

    def Configure(self, request: Any) -> Any:
        settings: Properties = {}
        if self.package == "aws":
            given = from_wire(request.args)
            settings = aws.SANDBOX_SETTINGS | {
                # Settings that aren't strings arrive as JSON.
                name: json.loads(value) if isinstance(value, str) and name != "region" else value
                for name, value in given.items()
                if name in aws.HONOURED_SETTINGS
            }
        block = self._terraform.schemas.provider.block
        self._terraform.configure(to_terraform(settings, shapes.of_settings(block)))
        return provider_pb2.ConfigureResponse(supportsPreview=True)

    def Check(self, request: Any) -> Any:
        kind, olds, news = self._kind_of(request), from_wire(request.olds), from_wire(request.news)
        key = kind.name_property
        if key and key not in news and f"{key}Prefix" not in news:
            name = olds[key] if key in olds.get(GENERATED, ()) else generated_name(request)
            news |= {key: name, GENERATED: [key]}
        problems = self._terraform.validate(kind.name, to_terraform(news, kind.shape))
        failures = [provider_pb2.CheckFailure(reason=problem) for problem in problems]
        return provider_pb2.CheckResponse(inputs=to_wire(news), failures=failures)

    def Diff(self, request: Any) -> Any:
        kind, prior, news = self._change(request)
        config = to_terraform(news, kind.shape)
        planned, paths = self._plan(kind, prior, config)
        forcing = planning.replacing(prior.attributes, planned.attributes, paths)
        fields = kind.shape.fields
        keys = [
            key
            for key in planning.changed(prior.attributes, planned.attributes, kind.shape)
            if fields[key].name
        ]
        # What the provider computes anew follows from the change, and is not shown as one.
        causes = [
            key for key in keys if key in forcing or config[key] is not None or not fields[key].computed
        ]
        old, new = (to_pulumi(side.attributes, kind.shape, mark_secrets=False) for side in (prior, planned))
        changed, replacing = [], []
        for key in causes or keys:
            name, is_set = fields[key].name or "", fields[key].shape.kind == "set"
            inner = [] if is_set else _real_differences(old.get(name), new.get(name))
            found = [[name, *rest] for rest in inner or [[]]]
            changed += found
            replacing += found if key in forcing else []
        # Two resources can't bear one name, so the old one has to go first.
        named = kind.name_property in news and GENERATED not in news
        return diff_response(old, new, changed, replacing, delete_first=named, of_inputs=False)

    def Create(self, request: Any) -> Any:
        kind = self._kind_of(request)
        state = self._plan_and_apply(kind, State(), from_wire(request.properties), request.preview)
        return provider_pb2.CreateResponse(
            id="" if request.preview else _identifier(state),
            properties=to_wire(kind.outputs(state, request.preview)),
        )

    def Update(self, request: Any) -> Any:
        kind, prior, news = self._change(request)
        state = self._plan_and_apply(kind, prior, news, request.preview)
        return provider_pb2.UpdateResponse(properties=to_wire(kind.outputs(state, request.preview)))

    def Delete(self, request: Any) -> Any:
        prior = self._kind_of(request).stored(from_wire(request.properties))
        gone = State(None, prior.private, prior.identity)
        _, problems = self._terraform.apply(self._kind_of(request).name, prior, gone, None)
        if problems:
            raise SandboxError("\n".join(problems))
        return empty_pb2.Empty()

    def Read(self, request: Any) -> Any:
        kind, known = self._kind_of(request), from_wire(request.properties)
        refreshing = STATE in known
        prior = kind.stored(known) if refreshing else self._terraform.find(kind.name, request.id)
        state = self._terraform.read(kind.name, prior)
        if state.attributes is None:
            return provider_pb2.ReadResponse()
        inputs = request.inputs if refreshing else to_wire(kind.inputs(state))
        return provider_pb2.ReadResponse(
            id=request.id, properties=to_wire(kind.outputs(state)), inputs=inputs
        )

    def Invoke(self, request: Any) -> Any:
        kind = self._kind(request.tok, self._terraform.schemas.data_sources)
        arguments = from_wire(request.args)
        aws.announce_lookup(kind.name, arguments)
        found = self._terraform.query(kind.name, to_terraform(arguments, kind.shape))
        result = to_wire(to_pulumi(found, kind.shape, mark_secrets=False))
        return provider_pb2.InvokeResponse(**{"return": result})

    def _change(self, request: Any) -> tuple[Kind, State, Properties]:
        """Return a request's type, prior state and inputs. An ignored property takes its present value."""
        kind, news = self._kind_of(request), from_wire(request.news)
        prior = kind.stored(from_wire(request.olds))
        current = to_pulumi(prior.attributes, kind.shape, mark_secrets=False)
        for path in request.ignoreChanges:
            news = keep_old(current, news, parse_path(path))
        return kind, prior, news

    def _plan(self, kind: Kind, prior: State, config: Any) -> tuple[State, list[list[Any]]]:
        proposed = planning.propose(prior.attributes, config, kind.shape)
        return self._terraform.plan(kind.name, prior, proposed, config)

    def _plan_and_apply(self, kind: Kind, prior: State, inputs: Properties, preview: bool) -> State:
        config = to_terraform(inputs, kind.shape)
        planned, _ = self._plan(kind, prior, config)
        # Pulumi asks for an update after a failed creation, even if nothing has changed.
        if preview or planned.attributes == prior.attributes:
            return planned if preview else prior
        state, problems = self._terraform.apply(kind.name, prior, planned, config)
        if problems and state.attributes is not None:
            raise PartialFailure(problems, _identifier(state), kind.outputs(state), inputs)
        if problems:
            raise SandboxError("\n".join(problems))
        return state

    def _kind_of(self, request: Any) -> Kind:
        return self._kind(type_token(request.urn), self._terraform.schemas.resources)

    def _kind(self, token: str, schemas: Any) -> Kind:
        if token not in self._kinds:
            entry = find_schema(token, schemas)
            renamed = aws.RENAMED.get(entry.name, {})
            shape = shapes.of_block(entry.schema.block, sdk.properties(token), renamed)
            self._kinds[token] = Kind(entry.name, shape)
        return self._kinds[token]


def find_schema(token: str, schemas: Any) -> Any:
    """Find the Terraform schema for a Pulumi type: `aws_iam_role` for `aws:iam/role:Role`, for example."""
    package, path, name = token.split(":")
    module, name = path.split("/")[0], name.removeprefix("get")
    by_spelling = {entry.name.replace("_", ""): entry for entry in schemas}
    guesses = (package + module + name, package + name, package + module + name.removesuffix("V2"))
    for guess in (aws.TERRAFORM_NAMES.get(token, "").replace("_", ""), *guesses):
        if guess.lower() in by_spelling:
            return by_spelling[guess.lower()]
    raise SandboxError(
        f"The sandbox knows no Terraform counterpart of {token}. "
        f"Install the native plugin (`pulumi plugin install resource {package}`) and restart the sandbox."
    )


def _identifier(state: State) -> str:
    # Pulumi insists on an ID, which newer Terraform resources do without.
    return str(state.attributes.get("id") or state.attributes.get("arn") or "none")


def _real_differences(old: Any, new: Any) -> list[list[Any]]:
    """Return the deepest paths that differ, as the native plugin does."""
    return [path for path in differences(old, new) if differs_at(old, new, path)]
