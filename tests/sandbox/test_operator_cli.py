"""The keelson-sandbox command, against a real sandbox."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SANDBOX = str(Path(sys.executable).with_name("keelson-sandbox"))
WHO_AM_I = "import boto3; print(boto3.client('sts', 'eu-west-1').get_caller_identity()['Account'])"


def command_in(state):
    def sandbox(*arguments):
        environment = os.environ | {"KEELSON_SANDBOX_STATE": str(state), "AWS_PROFILE": "theirs"}
        return subprocess.run([SANDBOX, *arguments], env=environment, capture_output=True, text=True)

    return sandbox


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    sandbox = command_in(tmp_path_factory.mktemp("cli") / "state")
    try:
        started = sandbox("start")
        assert started.returncode == 0, started.stderr
        yield sandbox
    finally:
        sandbox("stop")


@pytest.mark.parametrize("arguments", [["run", "true"], ["env"], ["status"], ["logs", "x"], ["shell"]])
def test_without_a_sandbox_it_says_how_to_start_one(tmp_path, arguments):
    refused = command_in(tmp_path / "state")(*arguments)
    assert refused.returncode == 1
    assert "keelson-sandbox start" in refused.stdout + refused.stderr
    assert not (tmp_path / "state").exists()


@pytest.mark.slow
def test_starting_again_changes_nothing(sandbox):
    before = json.loads(sandbox("status", "--json").stdout)
    assert sandbox("start").returncode == 0
    assert json.loads(sandbox("status", "--json").stdout)["api_url"] == before["api_url"]
    assert "No instances." in sandbox("status").stdout


@pytest.mark.slow
def test_run_ends_as_its_command_does(sandbox):
    assert sandbox("run", "sh", "-c", "exit 7").returncode == 7
    assert sandbox("run", "--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    assert sandbox("run", "no-such-command").returncode == 127


@pytest.mark.slow
def test_run_and_env_both_lead_to_the_sandboxs_account(sandbox):
    assert sandbox("run", "python", "-c", WHO_AM_I).stdout == "123456789012\n"
    script = sandbox("env").stdout + '"$0" -c "$1"'
    shell = ["sh", "-ec", script, sys.executable, WHO_AM_I]
    assert subprocess.check_output(shell, env=os.environ | {"AWS_PROFILE": "theirs"}) == b"123456789012\n"


@pytest.mark.slow
def test_kubectl_says_that_there_is_no_cluster_yet(sandbox):
    refused = sandbox("run", "sh", "-c", "kubectl get nodes")
    assert refused.returncode == 1
    assert "no cluster yet" in refused.stderr
    assert "Client Version" in sandbox("run", "kubectl", "version", "--client").stdout


@pytest.mark.machines
def test_the_operator_has_its_own_network_and_resolver(sandbox):
    hosts_resolver = Path("/etc/resolv.conf").read_text()
    assert sandbox("run", "cat", "/etc/resolv.conf").stdout not in ("", hosts_resolver)
    network = sandbox("run", "readlink", "/proc/self/ns/net").stdout.strip()
    assert network not in ("", str(Path("/proc/self/ns/net").readlink()))
    assert Path("/etc/resolv.conf").read_text() == hosts_resolver
