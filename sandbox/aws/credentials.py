"""Issues instances' access keys, and checks the key of each request."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from . import refusal
from .backends import backend
from .call import Call
from .identity import ACCOUNT_ID, OPERATOR_CREDENTIALS


@dataclass(frozen=True)
class Session:
    """The temporary credentials with which an instance acts as its IAM role."""

    instance: Any
    role: Any
    access_key: str
    secret_key: str
    token: str

    @property
    def user_id(self) -> str:
        return f"{self.role.id}:{self.instance.id}"

    @property
    def arn(self) -> str:
        return f"arn:aws:sts::{ACCOUNT_ID}:assumed-role/{self.role.name}/{self.instance.id}"

    @property
    def is_valid(self) -> bool:
        return self.instance.is_running() and self.role.id in backend("iam").roles

    def document(self) -> dict[str, str]:
        """Return the credentials in the metadata service's format."""
        now = datetime.now(UTC)
        return {
            "Code": "Success",
            "LastUpdated": f"{now:%Y-%m-%dT%H:%M:%SZ}",
            "Type": "AWS-HMAC",
            "AccessKeyId": self.access_key,
            "SecretAccessKey": self.secret_key,
            "Token": self.token,
            "Expiration": f"{now + timedelta(hours=6):%Y-%m-%dT%H:%M:%SZ}",
        }


class Keyring:
    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}

    def session(self, instance: Any, role: Any) -> Session:
        for session in self._sessions.values():
            if session.instance is instance and session.role is role:
                return session
        access_key = "ASIA" + secrets.token_hex(8).upper()
        session = Session(instance, role, access_key, secrets.token_hex(20), secrets.token_hex(48))
        self._sessions[access_key] = session
        return session

    def authenticate(self, call: Call) -> Session | None:
        """Return the calling instance's session, or None for the operator. Signatures are not checked."""
        if call.access_key is None:
            raise refusal.unsigned(call.service)
        session = self._sessions.get(call.access_key)
        if session and session.is_valid and session.token == call.session_token:
            return session
        if call.access_key == OPERATOR_CREDENTIALS["AWS_ACCESS_KEY_ID"]:
            return None
        # Only the operator can assume roles, and stays the operator under them.
        if backend("sts").get_assumed_role_from_access_key(call.access_key):
            return None
        raise refusal.unknown_credentials(call.service)
