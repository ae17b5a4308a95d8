"""The WSGI application: authenticates a request, authorises it and hands it to the corrected moto."""

import json
import logging
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from moto.core.routing import get_service_router
from moto.elb.responses import ELBResponse
from moto.s3control.responses import S3ControlResponse
from werkzeug.exceptions import NotFound
from werkzeug.wrappers import Response

from . import access, cloudwatch, operator_access, quotas, refusal, web_identity
from .autoscaling import AutoScaling
from .backends import Ledger
from .call import WEB_IDENTITY, Call, read
from .certificates import Acm
from .compute import Compute
from .credentials import Keyring
from .defaults import Defaults
from .dns import Dns
from .ecr import Ecr
from .expected import Expected
from .firewall import Firewall
from .harsh import Harsh, has_token
from .iam import Iam, Sts
from .kms import Kms
from .load_balancers import LoadBalancing
from .network import Network
from .s3 import S3
from .templates import Templates

REMEMBERED_ANSWERS = 256

log = logging.getLogger(__name__)


class Ec2(Compute, Defaults, Expected, Firewall, Network, Templates):
    pass


_HANDLERS: dict[str, Any] = {
    "acm": Acm,
    "autoscaling": AutoScaling,
    "ec2": Ec2,
    "ecr": Ecr,
    "elasticloadbalancing": LoadBalancing,
    "iam": Iam,
    "kms": Kms,
    "monitoring": cloudwatch.CloudWatch,
    "route53": Dns,
    "s3": S3,
    "sts": Sts,
}


def _handler_for(call: Call) -> Any:
    """Pick moto's handler. S3 Control signs its requests as S3 does, and classic ELB as ELBv2 does."""
    if call.service == "s3" and "X-Amz-Account-Id" in call.request.headers:
        return S3ControlResponse()
    if call.service == "elasticloadbalancing" and call.request.values.get("Version") == "2012-06-01":
        return ELBResponse()
    return _HANDLERS[call.service]()


class Gateway:
    def __init__(
        self, ledger: Ledger, keyring: Keyring, lock: AbstractContextManager[Any], harsh: Harsh | None = None
    ) -> None:
        self._ledger, self._keyring, self._lock, self._harsh = ledger, keyring, lock, harsh
        self._answered: OrderedDict[str, Response] = OrderedDict()

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        service = "s3"
        try:
            call = read(environ)  # outside the lock, so that a slow upload holds nobody up
            service = call.service
            with self._lock:
                response = self._answer_once(call)
        except refusal.Refusal as error:
            response = (
                cloudwatch.refused(error, environ) if service == "monitoring" else error.response(service)
            )
        except Exception as error:
            log.exception("The emulated %s API failed", service)
            message = f"The sandbox could not answer this {service} request: {error!r}"
            response = refusal.not_emulated(message).response(service)
        return response(environ, start_response)

    def _answer_once(self, call: Call) -> Response:
        """Answer a request. If an SDK retries a change, repeat the answer rather than the change.

        Go's HTTP client can lose an answer that arrives before it has finished with its request. No
        network is that quick, but loopback on a busy computer is.
        """
        invocation = call.request.headers.get("Amz-Sdk-Invocation-Id", "")
        if invocation in self._answered:
            return self._answered[invocation]
        operation, response = self._answer(call)
        if response.status_code >= 300:
            return response
        is_lost = self._harsh is not None and self._harsh.loses_reply(call, operation)
        if invocation and call.request.method not in ("GET", "HEAD") and (has_token(call) or not is_lost):
            self._answered[invocation] = response
            if len(self._answered) > REMEMBERED_ANSWERS:
                self._answered.popitem(last=False)
        if is_lost:
            raise refusal.internal_error(call.service)
        return self._harsh.perhaps_stale(call, operation, response) if self._harsh else response

    def _answer(self, call: Call) -> tuple[str, Response]:
        """Carry out a request. Return the name of its operation, and the answer."""
        is_anonymous = call.service == "s3" and call.access_key is None
        if is_anonymous and "X-Amz-Account-Id" in call.request.headers:
            raise refusal.unsigned(call.service)
        has_token_alone = call.service == "sts" and call.request.get_data().startswith(WEB_IDENTITY)
        if has_token_alone:
            web_identity.check(call)
        session = None if is_anonymous or has_token_alone else self._keyring.authenticate(call)
        if call.service in quotas.SERVICES:
            name = call.request.headers.get("X-Amz-Target", "").partition(".")[2]
            if session:
                access.authorize(session, call, name, {})
            else:
                operator_access.authorize(call, name, {})
            return name, Response(
                json.dumps(quotas.answer(call, name)), content_type="application/x-amz-json-1.1"
            )
        if call.service not in _HANDLERS:
            raise refusal.not_emulated(f"The sandbox has no {call.service} API.")
        handler = _handler_for(call)
        handler.ledger, handler.session, handler.call = self._ledger, session, call
        try:
            operation, labels = get_service_router(handler.service_name).match(call.request)
        except NotFound:
            raise refusal.Refusal(400, "InvalidAction", "The action is not valid for this service.") from None
        if is_anonymous:
            access.authorize_anonymous(call, operation.name, labels)
        elif isinstance(handler, cloudwatch.CloudWatch):
            pass  # it judges the permission as it reads the parameters
        elif session:
            access.authorize(session, call, operation.name, labels)
        else:
            operator_access.authorize(call, operation.name, labels)
        if self._harsh:
            self._harsh.admit(call, operation.name)
        if isinstance(handler, S3):
            status, headers, body = handler.answer(call, operation.name)
        else:
            status, headers, body = handler._dispatch(call.request)
        headers.pop("status", None)
        response = Response(body, status, headers)
        if call.request.method == "HEAD" and "content-length" in headers:
            response.headers["Content-Length"] = headers["content-length"]
        return operation.name, response
