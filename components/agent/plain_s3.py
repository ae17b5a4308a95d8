"""The two S3 calls of a worker's upkeep. botocore alone would double that process's memory."""

import hashlib
import hmac
import io
import json
import re
import ssl
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from ..protocol import partitions
from ..protocol.errors import Failure
from ..protocol.kube_api import Answer
from . import metadata, web

ALGORITHM = "AWS4-HMAC-SHA256"
ATTEMPTS = 3
CREDENTIALS = "iam/security-credentials/"
RENEWAL_MARGIN = timedelta(minutes=5)  # EC2 offers new credentials at least this long before the old end


class Refused(Failure):
    """Carries its code where botocore's errors do."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.response = {"Error": {"Code": code}}


def signed_headers(
    method: str, host: str, path: str, body: bytes, region: str, credentials: Mapping[str, str], now: datetime
) -> dict[str, str]:
    """Signature Version 4, for a request with no query."""
    digest, moment = hashlib.sha256(body).hexdigest(), f"{now:%Y%m%dT%H%M%SZ}"
    headers = {  # in the order in which they are signed
        "host": host,
        "x-amz-content-sha256": digest,
        "x-amz-date": moment,
        "x-amz-security-token": credentials["Token"],
    }
    names, scope = ";".join(headers), f"{now:%Y%m%d}/{region}/s3/aws4_request"
    request = [method, path, "", *(f"{name}:{value}" for name, value in headers.items()), "", names, digest]
    claim = [ALGORITHM, moment, scope, hashlib.sha256("\n".join(request).encode()).hexdigest()]
    signature = f"AWS4{credentials['SecretAccessKey']}".encode()
    for part in (*scope.split("/"), "\n".join(claim)):
        signature = hmac.digest(signature, part.encode(), "sha256")
    proof = f"Credential={credentials['AccessKeyId']}/{scope}, SignedHeaders={names}"
    return headers | {"authorization": f"{ALGORITHM} {proof}, Signature={signature.hex()}"}


class Client:
    """Stands where `Bucket` expects botocore's client."""

    def __init__(self, region: str) -> None:
        self._region = region
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_default_certs()
        self._held: dict[str, str] = {}

    def get_object(self, Bucket: str, Key: str) -> dict[str, Any]:
        answer = self._send("GET", Bucket, Key, b"")
        return {"Body": io.BytesIO(answer.body), "ETag": answer.headers.get("etag")}

    def put_object(self, Bucket: str, Key: str, Body: bytes) -> None:
        self._send("PUT", Bucket, Key, Body)

    def _send(self, method: str, bucket: str, key: str, body: bytes) -> Answer:
        host, path = f"{bucket}.{partitions.s3_host(self._region)}", "/" + quote(key)
        for attempt in range(ATTEMPTS):
            time.sleep(attempt)
            now = datetime.now(UTC)
            headers = signed_headers(method, host, path, body, self._region, self._credentials(now), now)
            try:
                answer = web.request(method, f"https://{host}{path}", headers, body or None, self._tls)
            except OSError as error:
                failure = Failure(f"{host} does not answer: {error}")
                continue
            if answer.status == 200:
                return answer
            named = re.search(rb"<Code>(\w+)</Code>", answer.body)
            code = named[1].decode() if named else str(answer.status)
            failure = Refused(f"{method} s3://{bucket}/{key}: {code}", code)
            if answer.status in (400, 403):
                self._held = {}  # they may have been revoked, or the role replaced
            elif answer.status < 500:
                break
        raise failure

    def _credentials(self, now: datetime) -> dict[str, str]:
        held = self._held
        if not held or datetime.fromisoformat(held["Expiration"]) - now < RENEWAL_MARGIN:
            held = self._held = json.loads(metadata.require(CREDENTIALS + metadata.require(CREDENTIALS)))
        return held
