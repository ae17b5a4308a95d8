"""A small client of the Kubernetes API. The agent and the operator each add their own HTTP transport."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import Failure


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]  # by lower-case name
    body: bytes


class ApiFailure(Failure):
    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code  # None if nothing answered


@dataclass(frozen=True)
class Api(ABC):
    """A client of one API server. A subclass implements `_exchange`."""

    url: str
    certificate: tuple[str, str] | None = None
    token: str | None = None

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def send(self, method: str, path: str, body: object = None, tolerate: tuple[int, ...] = ()) -> Any:
        """Send a request and return the response's body, or None if its status code is in `tolerate`."""
        headers = {
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"
        }
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            answer = self._exchange(
                method, path, headers, None if body is None else json.dumps(body).encode()
            )
        except OSError as error:
            cause = type(error).__name__
            raise ApiFailure(f"no API server answers behind {self.url} ({cause})", None) from None
        if answer.status in tolerate:
            return None
        text = answer.body.decode()
        content = json.loads(text) if text and "json" in answer.headers.get("content-type", "") else text
        if answer.status >= 400:
            raise ApiFailure(f"{method} {path}: {answer.status} {_reason(content)}", answer.status)
        return content

    @abstractmethod
    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Response:
        """Send one request. Raises OSError if no complete response comes."""


def _reason(content: str | dict[str, Any]) -> str:
    if isinstance(content, str):  # /readyz lists every check, and only the failed ones tell anything
        return " ".join(line for line in content.splitlines() if not line.startswith("[+]"))[:400]
    causes = [cause.get("message", "") for cause in content.get("details", {}).get("causes", [])]
    return " ".join([content.get("message", ""), *causes])
