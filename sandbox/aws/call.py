"""Parses a WSGI request into the service that it is for, the key that signed it, and its decoded body."""

import gzip
import io
import re
from dataclasses import dataclass
from typing import Any

from moto.core.request import Request

from .identity import ACCOUNT_ID
from .refusal import Refusal

READ_BYTES = 1 << 16

_SCOPE = re.compile(r"(?P<key>\w+)/\d{8}/(?P<region>[\w-]+)/(?P<service>[\w-]+)/aws4_request")
_S3_HOST = re.compile(r"(?:(?P<bucket>.+)\.)?s3(?!-control)(?:[.-][a-z0-9-]+){0,2}\.amazonaws\.com")
WEB_IDENTITY = b"Action=AssumeRoleWithWebIdentity&"  # a token takes the place of a signature


class _ServerRequest(Request):
    from_wsgi_server = True


@dataclass(frozen=True)
class Call:
    service: str  # the name that requests are signed for, such as elasticloadbalancing
    region: str
    access_key: str | None
    session_token: str | None
    over_tls: bool
    request: Request  # as moto expects it: a real host name, and S3's bucket in the path


def read(environ: dict[str, Any]) -> Call:
    received = Request(environ)
    host = received.host.partition(":")[0]
    is_real_name = host.endswith(".amazonaws.com")
    s3_host = _S3_HOST.fullmatch(host)
    scope = _SCOPE.search(received.headers.get("Authorization") or received.args.get("X-Amz-Credential", ""))
    if scope:
        service, region = scope["service"], scope["region"]
    else:
        service, region = host.partition(".")[0] if is_real_name and not s3_host else "s3", "us-east-1"

    # In pieces, because cheroot takes quadratic time to read a whole chunked body, such as a backup.
    body = b"".join(iter(lambda: received.stream.read(READ_BYTES), b""))
    if not scope and body.startswith(WEB_IDENTITY):
        service = "sts"
    plain = {key: value for key, value in environ.items() if key != "HTTP_TRANSFER_ENCODING"}
    if received.headers.get("X-Amz-Content-Sha256", "").startswith("STREAMING-"):
        body, trailers = _decode_aws_chunked(body)
        plain |= trailers | {"HTTP_X_AMZ_CONTENT_SHA256": "UNSIGNED-PAYLOAD"}
    if service != "s3" and plain.pop("HTTP_CONTENT_ENCODING", None) == "gzip":  # as SDKs send many metrics
        body = gzip.decompress(body)
    bucket = f"/{s3_host['bucket']}" if s3_host and s3_host["bucket"] else ""
    plain |= {
        "wsgi.input": io.BytesIO(body),
        "CONTENT_LENGTH": str(len(body)),
        "HTTP_HOST": f"{service}.{region}.amazonaws.com",
        "HTTP_X_MOTO_ACCOUNT_ID": ACCOUNT_ID,
        "PATH_INFO": bucket + environ.get("PATH_INFO", ""),
        "RAW_URI": bucket + received.raw_path,
    }
    request = _ServerRequest(plain)
    request.get_data()  # keeps the body readable after the form has been parsed
    return Call(
        service=service,
        region=region,
        access_key=scope["key"] if scope else None,
        session_token=received.headers.get("X-Amz-Security-Token", received.args.get("X-Amz-Security-Token")),
        over_tls=received.is_secure,
        request=request,
    )


def _decode_aws_chunked(body: bytes) -> tuple[bytes, dict[str, str]]:
    """Decode an aws-chunked body into its payload, and its trailers as WSGI headers.

    S3 keeps a trailing checksum as if it were a header; moto looks for it by its Base64 padding.
    """
    stream, chunks = io.BytesIO(body), []
    try:
        while size := int(stream.readline().partition(b";")[0], 16):
            chunks.append(stream.read(size))
            stream.readline()
    except ValueError:
        raise Refusal(400, "IncompleteBody", "The request body terminated unexpectedly") from None
    trailers = (line.partition(":") for line in stream.read().decode().split())
    headers = {"HTTP_" + name.upper().replace("-", "_"): value for name, _, value in trailers}
    return b"".join(chunks), headers
