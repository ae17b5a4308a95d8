"""Hands each request on the sandbox's internet to AWS's APIs, ECR's registries or the download sites."""

import json
import re
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wrappers import Request, Response

from ..aws.account import Account
from ..aws.ecr import REGISTRY_HOST
from ..aws.refusal import Refusal
from ..mirror.site import Site
from .names import is_aws_api

# AWS publishes the SSM agent in buckets of its own, which the account doesn't hold.
_SSM_BUCKET = re.compile(r"([^/]+/)?(amazon-ssm-[a-z0-9-]+[./]|ec2-downloads-windows/SSMAgent/)")


def by_host(account: Account, site: Site) -> WSGIApplication:
    def choose(request: Request) -> WSGIApplication:
        host = request.host.partition(":")[0].lower()
        if REGISTRY_HOST.fullmatch(host):
            try:
                account.authorize_pull(host, request.path, request.headers.get("Authorization", ""))
            except Refusal as refusal:
                return _as_a_registry_refuses(refusal, host)
            return site.as_private_registry
        is_download = _SSM_BUCKET.match(host + request.path) and "Authorization" not in request.headers
        return account.app if is_aws_api(host) and host not in site.hosts and not is_download else site

    def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return choose(Request(environ, populate_request=False))(environ, start_response)

    return dispatch


def _as_a_registry_refuses(refusal: Refusal, host: str) -> Response:
    challenge = {"WWW-Authenticate": f'Basic realm="https://{host}/",service="ecr.amazonaws.com"'}
    body = json.dumps({"errors": [{"code": refusal.code, "message": refusal.message}]})
    return Response(body, refusal.status, challenge if refusal.status == 401 else {}, "application/json")
