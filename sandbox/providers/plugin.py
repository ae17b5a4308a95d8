"""Implements the parts of Pulumi's plugin protocol that all the stand-in providers share.

None accepts secrets. The engine then reveals them on the way in, and itself marks as secret each
output that is named like a secret input.
"""

import importlib.metadata
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf import empty_pb2, message_factory
from google.rpc import status_pb2
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2

from ..errors import SandboxError
from .values import Properties, at, format_path, to_wire

# Creations mostly wait, and one that has no thread would hold up all that depends on it.
THREADS = 256
SERVICE = "pulumirpc.ResourceProvider"


class PartialFailure(SandboxError):
    """The resource exists, though the operation failed, so Pulumi has to keep it in its state."""

    def __init__(self, reasons: list[str], identifier: str, outputs: Properties, inputs: Properties) -> None:
        super().__init__("\n".join(reasons))
        self.remains = provider_pb2.ErrorResourceInitFailed(
            id=identifier, properties=to_wire(outputs), inputs=to_wire(inputs), reasons=reasons
        )


class Provider:
    """The base of the stand-in providers. A method that is named after a gRPC call handles that call."""

    def __init__(self, package: str, engine_address: str) -> None:
        self.package = package
        self._engine_address = engine_address

    def GetPluginInfo(self, request: Any) -> Any:
        return plugin_pb2.PluginInfo(version=importlib.metadata.version(f"pulumi_{self.package}"))

    def CheckConfig(self, request: Any) -> Any:
        return provider_pb2.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: Any) -> Any:
        return provider_pb2.DiffResponse()

    def Cancel(self, request: Any) -> Any:
        return empty_pb2.Empty()

    def warn(self, text: str, urn: str = "") -> None:
        with grpc.insecure_channel(self._engine_address) as channel:
            entry = engine_pb2.LogRequest(severity=engine_pb2.WARNING, message=text, urn=urn)
            engine_pb2_grpc.EngineStub(channel).Log(entry)


def type_token(urn: str) -> str:
    return urn.split("::")[2].split("$")[-1]


def generated_name(request: Any) -> str:
    """Name a resource as Pulumi's auto-naming does: its logical name and seven random digits."""
    return f"{request.urn.split('::', 3)[3]}-{(request.randomSeed or os.urandom(4)).hex()[:7]}"


def diff_response(
    old: Properties,
    new: Properties,
    changed: list[list[Any]],
    replacing: list[list[Any]],
    delete_first: bool = False,
    of_inputs: bool = True,
) -> Any:
    """Build the answer to Diff: the changed paths, and which of them replace the resource."""

    def describe(path: list[Any]) -> Any:
        kind = "ADD" if at(old, path) is None else "DELETE" if at(new, path) is None else "UPDATE"
        suffix = "_REPLACE" if path in replacing else ""
        return provider_pb2.PropertyDiff(kind=kind + suffix, inputDiff=of_inputs)  # type: ignore[arg-type]

    return provider_pb2.DiffResponse(
        changes=provider_pb2.DiffResponse.DIFF_SOME if changed else provider_pb2.DiffResponse.DIFF_NONE,
        diffs=sorted({path[0] for path in changed}),
        replaces=sorted({path[0] for path in replacing}),
        deleteBeforeReplace=bool(replacing) and delete_first,
        hasDetailedDiff=True,
        detailedDiff={format_path(path): describe(path) for path in changed},
    )


def _handler(method: Callable[[Any], Any], request_type: Any) -> Any:
    def handle(request: Any, context: Any) -> Any:
        try:
            return method(request)
        except SandboxError as error:
            if isinstance(error, PartialFailure):
                status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(error))
                status.details.add().Pack(error.remains)
                context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    parse = message_factory.GetMessageClass(request_type).FromString
    return grpc.unary_unary_rpc_method_handler(handle, parse, lambda response: response.SerializeToString())


def serve(provider: Provider) -> None:
    """Serve the provider to Pulumi's engine, for as long as the engine lives."""
    handlers = {
        method.name: _handler(getattr(provider, method.name), method.input_type)
        for method in provider_pb2.DESCRIPTOR.services_by_name["ResourceProvider"].methods
        if hasattr(provider, method.name)
    }
    server = grpc.server(
        ThreadPoolExecutor(THREADS),
        [grpc.method_handlers_generic_handler(SERVICE, handlers)],
        options=[("grpc.max_receive_message_length", -1)],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: sys.exit())
    engine = os.getppid()
    print(port, flush=True)
    try:
        while os.getppid() == engine:
            time.sleep(0.5)
    finally:
        server.stop(grace=None)
