"""Holds the AWS provider's special cases, and keeps it from reaching anything but the sandbox."""

import os
from typing import Any
from urllib.parse import urlsplit

from ..errors import SandboxError
from ..operator import home

# Terraform's names for the types whose Pulumi names don't lead to them.
TERRAFORM_NAMES = {
    "aws:lb/loadBalancer:LoadBalancer": "aws_lb",
    "aws:lb/getLoadBalancer:getLoadBalancer": "aws_lb",
    "aws:alb/loadBalancer:LoadBalancer": "aws_alb",
    "aws:elb/loadBalancer:LoadBalancer": "aws_elb",
    "aws:s3/bucketObjectv2:BucketObjectv2": "aws_s3_object",
    "aws:iam/openIdConnectProvider:OpenIdConnectProvider": "aws_iam_openid_connect_provider",
}
# The property that Pulumi fills with a generated name, where that isn't `name`.
NAME_PROPERTIES = {"aws_s3_bucket": "bucket"}
# Terraform's attributes to which Pulumi gives another name.
RENAMED = {"aws_cloudwatch_metric_alarm": {"alarm_name": "name"}}

# Every other setting says who to be or where to connect, which the sandbox decides.
HONOURED_SETTINGS = ("region", "defaultTags", "ignoreTags", "skipRegionValidation")
SANDBOX_SETTINGS: dict[str, Any] = {
    "s3UsePathStyle": True,
    "skipMetadataApiCheck": True,
    "maxRetries": 8,  # enough for a harsh account. The usual 25 would hide a lasting error for an hour
}


def announce_lookup(data_source: str, arguments: dict[str, Any]) -> None:
    """Tell the sandbox which hosted zone to make up. The provider's own lookup lists zones without a name."""
    if data_source == "aws_route53_zone" and arguments.get("name"):
        import boto3  # slow, and seldom needed

        settings = confined_environment()
        route53 = boto3.Session(settings["AWS_ACCESS_KEY_ID"], settings["AWS_SECRET_ACCESS_KEY"]).client(
            "route53", "us-east-1", endpoint_url=settings["AWS_ENDPOINT_URL"]
        )
        route53.list_hosted_zones_by_name(DNSName=arguments["name"])


def confined_environment() -> dict[str, str]:
    """Return the environment for an AWS provider's process, which sends every request to the sandbox."""
    url = os.environ.get("AWS_ENDPOINT_URL", "")
    if url not in home.api_urls():
        raise SandboxError(
            f"This AWS provider serves only the sandbox, but AWS_ENDPOINT_URL is {url or 'not set'}. "
            "Use `keelson-sandbox run -- pulumi ...`."
        )
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in ("AWS_REGION", "AWS_DEFAULT_REGION") or not home.is_users_setting(name)
    }
    # Some APIs put a prefix before the endpoint's host. As a proxy, the sandbox gets those too.
    proxies = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": urlsplit(url).hostname or ""}
    return inherited | home.aws_variables(url) | proxies | {"AWS_ENDPOINT_URL_S3_CONTROL": url}
