"""Runs a command in a pod, over the API server's WebSocket protocol."""

import json
from dataclasses import dataclass
from urllib.parse import urlencode

import websocket

from ...protocol import layout
from ..errors import OperationFailed
from ..remote_api import RemoteApi

OUTPUT, ERRORS, STATUS = 1, 2, 3  # the channels, which each message names in its first byte
ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Ended:
    is_success: bool
    output: str


def execute(server: RemoteApi, pod_path: str, command: list[str]) -> Ended:
    """Return how the command ended. Raise OperationFailed if it could not be run."""
    assert server.certificate
    query = urlencode({"command": command, "stdout": "true", "stderr": "true"}, doseq=True)
    certificate, key = server.certificate
    tls = {"ca_certs": str(server.authority), "certfile": certificate, "keyfile": key}
    received = {OUTPUT: b"", ERRORS: b"", STATUS: b""}
    try:
        socket = websocket.create_connection(
            f"wss{server.url.removeprefix('https')}{pod_path}/exec?{query}",
            timeout=ANSWER_SECONDS,
            sslopt=tls | {"server_hostname": layout.API_NAME},
            subprotocols=["v4.channel.k8s.io"],
        )
        try:
            while not received[STATUS] and isinstance(message := socket.recv(), bytes):
                received[message[0]] += message[1:]
        finally:
            socket.close()
    except websocket.WebSocketBadStatusException as error:
        raise OperationFailed(f"the API answered {error.status_code} {error.resp_body!r:.200}") from None
    except (websocket.WebSocketException, OSError) as error:
        raise OperationFailed(f"the connection failed: {error}") from None
    status = json.loads(received[STATUS] or "{}")
    if status.get("status") != "Success" and status.get("reason") != "NonZeroExitCode":
        raise OperationFailed(status.get("message") or "the connection ended before the command did")
    return Ended(
        status["status"] == "Success", (received[OUTPUT] + received[ERRORS]).decode(errors="replace")
    )
