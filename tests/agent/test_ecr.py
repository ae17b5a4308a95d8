"""Credentials go to ECR's own hosts, and come from the registry's region."""

import base64
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from pulumi_keelson.agent import aws
from pulumi_keelson.agent.boot import ecr
from pulumi_keelson.protocol.ecr import region_of

ACCOUNT = "123456789012"


@pytest.mark.parametrize(
    ("image", "region"),
    [
        (f"{ACCOUNT}.dkr.ecr.eu-west-1.amazonaws.com/app:1", "eu-west-1"),
        (f"{ACCOUNT}.dkr.ecr-fips.us-gov-west-1.amazonaws.com/a/b", "us-gov-west-1"),
        (f"{ACCOUNT}.dkr.ecr.cn-north-1.amazonaws.com.cn/app", "cn-north-1"),
        (f"{ACCOUNT}.dkr.ecr.eusc-de-east-1.amazonaws.eu/app", "eusc-de-east-1"),
        (f"{ACCOUNT}.dkr-ecr.us-east-2.on.aws/app", "us-east-2"),
        (f"{ACCOUNT}.dkr.ecr.eu-west-1.amazonaws.com.example.com/app", None),
        (f"{ACCOUNT}.dkr.ecr.s3.amazonaws.com/app", None),
        ("registry.k8s.io/pause:3.10", None),
    ],
)
def test_the_region_comes_from_the_host(image, region):
    assert region_of(image) == region


def test_the_kubelet_gets_a_password_for_that_registry_and_drops_it_in_time(monkeypatch):
    def client(service, region):
        token = base64.b64encode(f"AWS:{service}:{region}".encode())
        grant = {"authorizationToken": token, "expiresAt": datetime.now(UTC) + timedelta(hours=12)}
        return SimpleNamespace(get_authorization_token=lambda: {"authorizationData": [grant]})

    monkeypatch.setattr(aws, "client", client)
    host = f"{ACCOUNT}.dkr.ecr.ap-south-1.amazonaws.com"
    answer = ecr.answer({"image": f"{host}/team/app"})
    assert answer["auth"] == {host: {"username": "AWS", "password": "ecr:ap-south-1"}}
    assert 5 * 3600 < int(answer["cacheDuration"].removesuffix("s")) <= 6 * 3600
