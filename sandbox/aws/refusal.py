"""Builds the errors that the sandbox returns without moto, in each AWS protocol's format."""

import json
import uuid
from typing import Any

import xmltodict  # type: ignore[import-untyped]
from werkzeug.wrappers import Response


class Refusal(Exception):
    """An AWS error response: its HTTP status, error code and message."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.status, self.code, self.message = status, code, message

    def response(self, service: str) -> Response:
        request_id = str(uuid.uuid4())
        headers = {"x-amzn-RequestId": request_id}
        if service in ("ec2", "s3", "autoscaling", "elasticloadbalancing", "iam", "route53", "sts"):
            body = xmltodict.unparse(self._document(service, request_id))
            return Response(body, self.status, headers, content_type="text/xml")
        body = json.dumps({"__type": self.code, "message": self.message})
        return Response(body, self.status, headers, content_type="application/x-amz-json-1.1")

    def _document(self, service: str, request_id: str) -> dict[str, Any]:
        error = {"Code": self.code, "Message": self.message}
        if service == "s3":
            return {"Error": {**error, "RequestId": request_id}}
        if service == "ec2":
            return {"Response": {"Errors": {"Error": error}, "RequestID": request_id}}
        return {"ErrorResponse": {"Error": {"Type": "Sender", **error}, "RequestId": request_id}}


_JSON_SERVICES = ("acm", "ecr", "freetier", "kms", "servicequotas")


def unsigned(service: str) -> Refusal:
    if service == "s3":
        return Refusal(403, "AccessDenied", "Access Denied")
    if service == "ec2":
        return Refusal(400, "MissingParameter", "The request must contain the parameter AWSAccessKeyId")
    if service in _JSON_SERVICES:
        return Refusal(400, "MissingAuthenticationTokenException", "Missing Authentication Token")
    return Refusal(403, "MissingAuthenticationToken", "Request is missing Authentication Token")


def unknown_credentials(service: str) -> Refusal:
    if service == "s3":
        message = "The AWS Access Key Id you provided does not exist in our records."
        return Refusal(403, "InvalidAccessKeyId", message)
    if service == "ec2":
        return Refusal(401, "AuthFailure", "AWS was not able to validate the provided access credentials")
    message = "The security token included in the request is invalid."
    if service in _JSON_SERVICES:
        return Refusal(400, "UnrecognizedClientException", message)
    return Refusal(403, "InvalidClientTokenId", message)


def denied(service: str, message: str) -> Refusal:
    if service == "ec2":
        return Refusal(
            403, "UnauthorizedOperation", f"You are not authorized to perform this operation. {message}"
        )
    if service in _JSON_SERVICES:
        return Refusal(400, "AccessDeniedException", message)
    return Refusal(403, "AccessDenied", message)


def throttled(service: str) -> Refusal:
    if service == "s3":
        return Refusal(503, "SlowDown", "Please reduce your request rate.")
    if service == "ec2":
        return Refusal(503, "RequestLimitExceeded", "Request limit exceeded.")
    return Refusal(400, "ThrottlingException" if service in _JSON_SERVICES else "Throttling", "Rate exceeded")


def internal_error(service: str) -> Refusal:
    code = "InternalError" if service in ("ec2", "s3") else "InternalFailure"
    return Refusal(500, code, "An internal error has occurred. Retry your request.")


def not_emulated(message: str) -> Refusal:
    # SDKs retry a 500 for minutes, and a 501 not at all.
    return Refusal(501, "NotEmulated", message)
