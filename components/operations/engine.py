"""Lets a dynamic provider log to Pulumi's engine and notice its end, for which the SDK has no API."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import grpc
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc


@cache
def _engine() -> engine_pb2_grpc.EngineStub:
    # The engine hands every plugin its own address as the last argument.
    return engine_pb2_grpc.EngineStub(grpc.insecure_channel(sys.argv[-1]))


def say(message: str) -> None:
    """Show a progress message while the update runs. It is left out of the summary."""
    _log(engine_pb2.LogRequest(severity=engine_pb2.INFO, message=message, ephemeral=True))


def tell(message: str) -> None:
    """Show a message that stays in the summary."""
    _log(engine_pb2.LogRequest(severity=engine_pb2.INFO, message=message))


def warn(message: str) -> None:
    _log(engine_pb2.LogRequest(severity=engine_pb2.WARNING, message=message))


@contextmanager
def ending_with_pulumi(clean_up: Callable[[], None]) -> Iterator[None]:
    """Exit this process if Pulumi is killed. Otherwise it would go on, and race the next `pulumi up`."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(1):
            if _is_gone():
                clean_up()
                os._exit(1)

    if not _is_gone():  # an engine that was never in reach tells nothing by staying so
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _is_gone() -> bool:
    try:
        _engine().GetRootResource(engine_pb2.GetRootResourceRequest(), timeout=5)
    except grpc.RpcError as error:
        return bool(error.code() == grpc.StatusCode.UNAVAILABLE)
    return False


def _log(request: engine_pb2.LogRequest) -> None:
    with suppress(grpc.RpcError):  # a lost message is no reason to stop a roll
        _engine().Log(request, timeout=5)
