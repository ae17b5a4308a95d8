"""Calls a Terraform provider as Terraform itself would."""

import base64
import zlib
from dataclasses import dataclass
from typing import Any, Self

import grpc
import msgpack

from .. import toolchain
from ..errors import SandboxError
from ..files import write_atomically
from ..paths import cache_dir
from . import protocol
from .process import START_DEADLINE_SECONDS, ProviderProcess
from .values import UNKNOWN

TERRAFORM_VERSION = "1.9.0"
CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.default_authority": "localhost",
    "grpc.enable_http_proxy": 0,
    "grpc.client_idle_timeout_ms": 2**31 - 1,  # never: the socket's file is gone once we are connected
}


def pack(value: Any) -> dict[str, bytes]:
    return {"msgpack": msgpack.packb(value, default=lambda _: msgpack.ExtType(0, b"\0"))}


def unpack(value: Any) -> Any:
    return msgpack.unpackb(value.msgpack, ext_hook=lambda *_: UNKNOWN) if value.msgpack else None


def errors(response: Any) -> list[str]:
    def describe(diagnostic: Any) -> str:
        path = ".".join(map(str, protocol.steps(diagnostic.path)))
        return ": ".join(filter(None, (path, diagnostic.summary, diagnostic.detail)))

    return [describe(found) for found in response.diagnostics if found.severity == protocol.ERROR]


@dataclass(frozen=True)
class State:
    """A resource's state as its provider returned it.

    A state with no attributes means that it doesn't exist.
    """

    attributes: Any = None
    private: bytes | None = None
    identity: bytes | None = None

    @classmethod
    def of(cls, response: Any) -> Self:
        return cls(unpack(response.state), response.private or None, response.identity or None)

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(*msgpack.unpackb(zlib.decompress(base64.b64decode(text))))

    def encode(self) -> str:
        packed = msgpack.packb([self.attributes, self.private, self.identity])
        return base64.b64encode(zlib.compress(packed)).decode()

    @property
    def extras(self) -> dict[str, bytes | None]:
        return {"private": self.private, "identity": self.identity}


class Terraform:
    def __init__(self, package: str, process: ProviderProcess) -> None:
        self._process = process
        self._channel = grpc.insecure_channel(process.address(), list(CHANNEL_OPTIONS.items()))
        grpc.channel_ready_future(self._channel).result(START_DEADLINE_SECONDS)
        process.remove_socket()
        self.schemas = self._schemas(package)

    def configure(self, config: Any) -> None:
        self._require("Configure", terraform_version=TERRAFORM_VERSION, config=pack(config))

    def validate(self, kind: str, config: Any) -> list[str]:
        return errors(self._call("ValidateResourceTypeConfig", type=kind, config=pack(config)))

    def plan(self, kind: str, prior: State, proposed: Any, config: Any) -> tuple[State, list[list[Any]]]:
        """Return the planned state, and the paths at which a change forces a replacement."""
        plan = self._require(
            "PlanResourceChange",
            type=kind,
            prior=pack(prior.attributes),
            proposed=pack(proposed),
            config=pack(config),
            **prior.extras,
        )
        return State.of(plan), [protocol.steps(path) for path in plan.replacing]

    def apply(self, kind: str, prior: State, planned: State, config: Any) -> tuple[State, list[str]]:
        """Apply a plan, and return the new state and any errors. A failure may still create something."""
        applied = self._call(
            "ApplyResourceChange",
            type=kind,
            prior=pack(prior.attributes),
            planned=pack(planned.attributes),
            config=pack(config),
            **planned.extras,
        )
        return State.of(applied), errors(applied)

    def read(self, kind: str, state: State) -> State:
        reading = self._require("ReadResource", type=kind, state=pack(state.attributes), **state.extras)
        return State.of(reading)

    def find(self, kind: str, identifier: str) -> State:
        """Import an existing resource, returning just enough of its state to read it."""
        return State.of(self._require("ImportResourceState", type=kind, id=identifier).resources[0])

    def query(self, kind: str, config: Any) -> Any:
        self._require("ValidateDataSourceConfig", type=kind, config=pack(config))
        return unpack(self._require("ReadDataSource", type=kind, config=pack(config)).state)

    def _schemas(self, package: str) -> Any:
        """Return the provider's schemas.

        They are cached, because the AWS provider takes seconds to list them.
        """
        version = toolchain.TERRAFORM_PROVIDER_VERSIONS[package]
        cached = cache_dir() / "providers" / f"terraform-{package}-{version}.schemas"
        if not cached.exists():
            schemas = self._require("GetSchema")
            schemas.DiscardUnknownFields()
            write_atomically(cached, schemas.SerializeToString())
        return protocol.message("Schemas").FromString(cached.read_bytes())

    def _call(self, method: str, **fields: Any) -> Any:
        request, response = map(protocol.message, protocol.METHODS[method])
        call = self._channel.unary_unary(
            f"/{protocol.SERVICE}/{method}", request.SerializeToString, response.FromString
        )
        try:
            return call(request(**fields))
        except grpc.RpcError as error:
            raise SandboxError(
                f"The Terraform provider failed in {method}: {error.details()}\n{self._process.log_tail()}"
            ) from error

    def _require(self, method: str, **fields: Any) -> Any:
        response = self._call(method, **fields)
        if problems := errors(response):
            raise SandboxError("\n".join(problems))
        return response
