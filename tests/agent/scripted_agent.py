"""Runs an agent's own code for requests and statuses, on a made-up master whose commands are only noted.

It serves every release: the caller puts one's modules on the path. As a program, it reads a job from
standard input and prints what the agent wrote to the bucket, and what its operator read there.
"""

import json
import sys
from contextlib import ExitStack, suppress
from importlib import import_module
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

STATUS, ANSWER = "nodes/AROA:i-1/status.json", "nodes/AROA:i-1/answer.json"
MEMBERS = [
    {"ID": 0xA1, "name": "master-0", "peerURLs": ["https://10.0.0.1:2380"]},
    {"ID": 0xB2, "peerURLs": ["https://10.0.0.2:2380"], "isLearner": True},
]


class Done(BaseException):
    """Ends the agent's endless loop."""


class S3(dict):
    def get_object(self, Bucket, Key):
        return {"Body": BytesIO(json.dumps(self.get(Key)).encode()), "ETag": "tag"}

    def put_object(self, Bucket, Key, Body):
        self[Key] = json.loads(Body)


def back_up(machine, prune=True):
    return f"prune-{prune}.db"


class ScriptedAgent:
    def __init__(self, modules, is_healthy=True):
        """`modules` says where the release keeps each module that is needed here."""
        self.m = m = SimpleNamespace(**{k: import_module(f"pulumi_keelson.{v}") for k, v in modules.items()})
        self.s3 = S3({"config/cluster.json": {}, "config/groups/master-0.json": {"roleId": "AROA"}})
        self.is_healthy, self.done = is_healthy, []
        settings = m.settings.Settings(
            "shop", "r", "b", "master-0", "master", "amd64", "3", ["main"], {}, None
        )
        with patch.object(m.machine.Machine, "_client", lambda *_: self.s3):
            self.machine = m.machine.Machine(settings, m.machine.Identity("i-1", "10.0.0.1", "", "", "", ""))
        self.machine.refresh()

    def answer(self, request):
        """Returns the answer to a request, and what the agent did for it."""
        m, self.done, polls = self.m, [], iter([None])
        self.s3["requests/i-1.json"] = request
        with TemporaryDirectory() as folder, ExitStack() as stack:
            for owner, name, value in [
                (m.commands, "LAST_REQUEST", Path(folder) / "last"),
                (m.commands, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: self._poll(polls))),
                (m.commands, "threading", SimpleNamespace(Timer=lambda *_: SimpleNamespace(start=list))),
                (m.commands, "os", SimpleNamespace(sync=list, _exit=self._noting("exit"))),
                (m.commands, "run", lambda *command: f"Using {command[-1]}\n{command[-2]} has an address\n"),
                (m.commands, "attempt", self._noting("stop the kubelet")),
                (m.commands.backups, "take", back_up),
                (m.commands.issuing, "renew", self._noting("renew")),
                (m.commands.nodes, "reconcile", self._noting("label")),
                (m.commands.static_pods, "check_api_server", self._check),
                (m.commands.static_pods, "served_names", lambda: ["kubernetes"]),
                (m.commands.static_pods, "stop", self._noting("stop the API")),
                (m.commands.LocalMember, "stop", self._noting("stop etcd")),
                (m.boot, "halt", self._noting("halt")),
                (m.etcd, "run", self._etcdctl),
            ]:
                stack.enter_context(patch.object(owner, name, value))
            stack.enter_context(patch.object(m.commands, "end_agent", self._noting("exit"), create=True))
            # Version 1 keeps the function in a table.
            stack.enter_context(patch.dict(getattr(m.commands, "ACTIONS", {}), {"back-up": back_up}))
            with suppress(Done):
                m.commands.serve(self.machine)
        return {"answer": self.s3.get(ANSWER), "done": self.done}

    def statuses(self):
        """Returns the status after each event of a boot whose step fails once, and of a duty that does."""
        m, seen, errors = self.m, [], [self._permanent_failure("no such version")]

        def step(machine):
            seen.append(self.s3[STATUS])
            if errors:
                raise errors.pop()

        with (
            patch.object(m.boot, "lanes", lambda settings: []),
            patch.object(m.boot, "steps", lambda settings: [("download", step)]),
            patch.object(m.boot, "journal", lambda unit: ["a line"]),
            patch.object(m.boot, "FIRST_PAUSE", 0),
            patch.object(m.boot, "_applicable", lambda *table: [], create=True),  # the steps before the lanes
            patch.object(m.commands.issuing, "trust_in_effect", lambda machine: machine.trust, create=True),
            patch.object(m.commands.issuing, "earliest_expiry", lambda: "2030-01-01T00:00:00+00:00"),
        ):
            m.boot.boot(self.machine)
        seen.append(self.s3[STATUS])
        for work in (lambda machine: 1 / 0, lambda machine: None):
            m.upkeep.perform(self.machine, m.upkeep.Duty("back up etcd", 1, work))
            seen.append(self.s3[STATUS])
        return seen

    def _permanent_failure(self, message):
        errors = self.m.errors
        return (getattr(errors, "PermanentFailure", None) or errors.Hopeless)(message)

    def _poll(self, polls):
        if next(polls, Done):
            raise Done

    def _noting(self, what):
        return lambda *arguments: self.done.append(what)

    def _check(self):
        if not self.is_healthy:
            raise self.m.errors.Failure("it is down")

    def _etcdctl(self, program, *arguments, timeout):
        self._check()
        words = [word for word in arguments if not word.startswith("--")]
        if words[:2] == ["member", "remove"]:
            self.done.append(f"remove {words[2]}")
        if words == ["endpoint", "status"]:
            return json.dumps([{"Status": {"leader": 1, "header": {"member_id": 1}}}])
        return json.dumps({"members": MEMBERS})


def main():
    job = json.load(sys.stdin)
    healthy, broken = (ScriptedAgent(job["modules"], is_healthy) for is_healthy in (True, False))
    found = {
        "statuses": healthy.statuses(),
        "answers": [healthy.answer(request) for request in job["requests"]],
        "answers when broken": [broken.answer(request) for request in job["requests when broken"]],
    }
    reader, read = ScriptedAgent(job["modules"]), []
    for status in job["statuses"]:
        reader.s3[STATUS] = status
        machine = SimpleNamespace(id="i-1", group="master-0")
        read.append(bool(reader.m.agents.Agents(reader.machine.bucket).status(machine)))
    json.dump(found | {"statuses are accepted": read}, sys.stdout)


if __name__ == "__main__":
    main()
