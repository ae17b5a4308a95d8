"""The agent's clients of AWS."""

from types import SimpleNamespace

import pytest

from pulumi_keelson.agent.machine import Machine
from pulumi_keelson.protocol.errors import Failure

KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


@pytest.mark.parametrize("service", ["ec2", "autoscaling", "cloudwatch"])
def test_a_moment_without_credentials_does_not_spoil_a_client_for_good(monkeypatch, tmp_path, service):
    machine = Machine.__new__(Machine)
    machine.settings = SimpleNamespace(region="eu-west-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name in KEYS:
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(Failure, match="no credentials"):
        getattr(machine, service)
    for name in KEYS:
        monkeypatch.setenv(name, "found")
    assert getattr(machine, service)._request_signer._credentials.access_key == "found"
