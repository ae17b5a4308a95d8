"""Issues ECR authorization tokens, and decides who may pull images with them."""

import base64
import json
import re
import secrets
import time
from typing import Any

from moto.ecr.responses import ECRResponse

from . import access
from .backends import Ledger
from .credentials import Session
from .identity import ACCOUNT_ID
from .policy import Need
from .refusal import Refusal

REGISTRY_HOST = re.compile(r"(?P<account>\d{12})\.dkr\.ecr\.(?P<region>[a-z0-9-]+)\.amazonaws\.com")
_TOKEN_SECONDS = 12 * 3600
_PULL = re.compile(r"/v2/(?P<repository>.+)/(?P<part>manifests|blobs)/[^/]+")
_ACTIONS = {"manifests": "ecr:BatchGetImage", "blobs": "ecr:GetDownloadUrlForLayer"}


class Ecr(ECRResponse):
    ledger: Ledger
    session: Session | None

    def get_authorization_token(self) -> Any:
        """Issue a token that carries the caller's permissions to every registry in the region."""
        token = base64.b64encode(f"AWS:{secrets.token_urlsafe(48)}".encode()).decode()
        self.ledger.registry_tokens[token] = self.region, self.session
        data = {
            "authorizationToken": token,
            "expiresAt": time.time() + _TOKEN_SECONDS,
            "proxyEndpoint": f"https://{ACCOUNT_ID}.dkr.ecr.{self.region}.amazonaws.com",
        }
        return json.dumps({"authorizationData": [data]})


def authorize_pull(ledger: Ledger, host: str, path: str, authorization: str) -> None:
    registry = REGISTRY_HOST.fullmatch(host)
    region, session = ledger.registry_tokens.get(authorization.removeprefix("Basic "), (None, None))
    if registry is None or region != registry["region"]:
        raise Refusal(401, "UNAUTHORIZED", "Not Authorized")
    if session and (pull := _PULL.fullmatch(path)):
        arn = f"arn:aws:ecr:{region}:{registry['account']}:repository/{pull['repository']}"
        if reason := access.denial_reason(
            session, Need(_ACTIONS[pull["part"]], arn), registry["region"], True
        ):
            raise Refusal(403, "DENIED", reason)
