"""Creates anonymous network namespaces. Each lasts only as long as the daemon holds it open."""

import ctypes
import json
import os
import socket
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from .addresses import LINK_LOCAL
from .system import run

T = TypeVar("T")

_CLONE_NEWNET = 0x40000000


class Namespace:
    def __init__(self, forwards: bool = False) -> None:
        def create() -> int:
            _libc("unshare", _CLONE_NEWNET)
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

        self._descriptor = _in_a_thread(create)
        self._ruleset: list[dict[str, Any]] = []
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.enter = ["nsenter", f"--net={self.path}"]
        # A new namespace starts with the host's values.
        self.sysctl({"ip_forward": int(forwards)})
        for devices in ("all", "default"):
            self.sysctl({f"conf/{devices}/{key}": 0 for key in ("rp_filter", "send_redirects", "arp_ignore")})
        self.ip(["link set lo up", f"route add unreachable {LINK_LOCAL}"])

    def call(self, function: Callable[[], T]) -> T:
        def enter_and_call() -> T:
            _libc("setns", self._descriptor, _CLONE_NEWNET)
            return function()

        return _in_a_thread(enter_and_call)

    def ip(self, commands: Iterable[str]) -> None:
        if batch := "".join(f"{command}\n" for command in commands):
            run(*self.enter, "ip", "-batch", "-", stdin=batch)

    def sysctl(self, ipv4_settings: dict[str, int]) -> None:
        def write() -> None:
            for key, value in ipv4_settings.items():
                Path("/proc/sys/net/ipv4", key).write_text(str(value))

        self.call(write)

    def load_ruleset(self, ruleset: list[dict[str, Any]]) -> None:
        """Replace all of the namespace's nftables rules in one transaction."""
        if ruleset != self._ruleset:
            commands = [{"flush": {"ruleset": None}}, *({"add": entry} for entry in ruleset)]
            run(*self.enter, "nft", "--json", "--file", "-", stdin=json.dumps({"nftables": commands}))
            self._ruleset = ruleset

    def listen(self, address: str, port: int) -> socket.socket:
        return self.call(lambda: socket.create_server((address, port), backlog=256))

    def new_socket(self, kind: socket.SocketKind) -> socket.socket:
        return self.call(lambda: socket.socket(socket.AF_INET, kind))

    def close(self) -> None:
        os.close(self._descriptor)


class Routes:
    """Keeps a set of routes in a namespace, each as its destination and the rest of its `ip route` line."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._current: dict[str, str] = {}

    def set(self, wanted: dict[str, str]) -> None:
        for destination in self._current.keys() - wanted.keys():
            self._namespace.ip([f"route flush exact {destination}"])
            del self._current[destination]
        self._namespace.ip(
            f"route replace {destination} {way}"
            for destination, way in wanted.items()
            if self._current.get(destination) != way
        )
        self._current = dict(wanted)


def _in_a_thread(function: Callable[[], T]) -> T:
    """Call the function in a new thread, so that entering a namespace affects no other code."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def _libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
