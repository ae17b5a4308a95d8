"""An operator with the real Pulumi and an emulated account, but no daemon and no machines."""

import io
import json
import logging
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
import pytest
import yaml
from werkzeug import Response
from werkzeug.serving import make_server
from werkzeug.wsgi import get_input_stream

from keelson_sandbox import toolchain
from keelson_sandbox.aws.account import Account
from keelson_sandbox.aws.identity import OPERATOR_CREDENTIALS
from keelson_sandbox.operator import session
from keelson_sandbox.operator.home_setup import set_up_home

REGION = "eu-west-1"
REFUSAL = (
    "<Response><Errors><Error><Code>Blocked</Code><Message>refused by the test</Message></Error></Errors>"
    "</Response>"
)


@dataclass
class Operator:
    url: str
    environment: dict[str, str]
    account: Account
    refused: bytes | None = None  # requests with this in their body fail

    def app(self, environ, start_response):
        body = get_input_stream(environ).read() if self.refused else None
        if body and self.refused in body:
            return Response(REFUSAL, 400)(environ, start_response)
        if body:
            environ["wsgi.input"] = io.BytesIO(body)
        return self.account.app(environ, start_response)

    def run(self, *command, cwd, check=True):
        done = subprocess.run(
            command, cwd=cwd, env=self.environment, capture_output=True, text=True, timeout=600
        )
        assert (done.returncode == 0) == check, done.stdout + done.stderr
        return done

    def pulumi(self, *arguments, cwd, check=True):
        return self.run("pulumi", "--non-interactive", *arguments, cwd=cwd, check=check)

    def outputs(self, cwd):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets", cwd=cwd).stdout)

    def client(self, service):
        keys = {name.lower(): value for name, value in OPERATOR_CREDENTIALS.items()}
        return boto3.client(service, REGION, endpoint_url=self.url, **keys)


@contextmanager
def serving(app, **options):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True, **options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.port
    finally:
        server.shutdown()


@contextmanager
def operating(folder):
    toolchain.prepare()
    operator = Operator("", {}, Account(console_output=lambda instance: ""))
    with pytest.MonkeyPatch.context() as patch, serving(operator.app) as port:
        patch.setenv("KEELSON_SANDBOX_STATE", str(folder / "state"))
        patch.setenv("PULUMI_HOME", str(folder / "no-native-plugins"))
        operator.url = f"http://127.0.0.1:{port}"
        set_up_home(operator.url)
        operator.environment = session.environment(operator.url)
        yield operator


def make_project(folder: Path, name, program="", stack=f"config:\n  aws:region: {REGION}\n"):
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    (folder / "stacks").mkdir(parents=True)
    (folder / "Pulumi.yaml").write_text(
        yaml.safe_dump({"name": name, "runtime": runtime, "stackConfigDir": "stacks"})
    )
    (folder / "__main__.py").write_text(textwrap.dedent(program))
    (folder / "stacks/Pulumi.dev.yaml").write_text(textwrap.dedent(stack))
    return folder
