"""What leaves a machine of its logs: lines without secrets, and each audit event once."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.agent.control_plane import audit_log
from pulumi_keelson.agent.upkeep import logs
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from pulumi_keelson.protocol.redaction import redacted
from tests.agent.fakes import FakeMachine, authority


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("joining with abcdef.0123456789abcdef now", "0123456789abcdef"),
        ("Authorization: Bearer eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln", "eyJzdWIi"),
        ("pulling https://robot:hunter2@harbor.example.com/v2", "hunter2"),
        ('config={"password":"two words"}', "words"),
        (r'msg="{\"client-key-data\": \"c2VjcmV0\"}"', "c2VjcmV0"),
        ("AWS_SECRET_ACCESS_KEY=abc/def", "abc/def"),
        ("GET /key?X-Amz-Signature=0a1b2c&X-Amz-Expires=60", "0a1b2c"),
        ("the key Zm9vYmFyYmF6MTIzNDU2Nzg5MGFiY2RlZmdoaWprbG1ub3A= is wrong", "Zm9vYmFy"),
    ],
)
def test_a_secret_is_hidden(line, secret):
    [shown] = redacted([line])
    assert secret not in shown and "[hidden]" in shown


@pytest.mark.parametrize(
    "line",
    [
        "step: publish the join token",
        'Pulled image "registry.k8s.io/pause@sha256:' + "ee6521f290b2168b" * 4 + '"',
        "open /var/lib/kubelet/pods/0a1b2c3d-0000-4000-8000-123456789abc/volumes: no such file",
        'MountVolume.SetUp failed for volume "tls" : secret "web-tls" not found',
    ],
)
def test_an_ordinary_line_stays(line):
    assert redacted([line]) == [line]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.sampled_from(["", "Dec 31 agent[7]: "]), st.sampled_from(["\n", "\\n"]))
def test_no_line_of_a_private_key_is_shown(prefix, newline):
    lines = authority("any")[1].splitlines()
    shown = "\n".join(redacted([*(prefix + line for line in newline.join(lines).split("\n")), "afterwards"]))
    assert not any(line[:12] in shown for line in lines[1:-1]) and shown.endswith("afterwards")


def test_a_machine_sends_the_logs_of_its_own_programs(monkeypatch):
    monkeypatch.setattr(logs, "run", lambda *command: f"{command[-2]} token=abc\n")
    worker = FakeMachine("nodes-web")
    assert list(logs.recent(worker, 5, "")) == ["agent", "containerd", "kubelet", "haproxy"]
    assert logs.recent(worker, 5, "kubelet") == {"kubelet": ["--unit=kubelet token=[hidden]"]}
    with pytest.raises(Failure, match="Choose from agent, containerd"):
        logs.recent(worker, 5, "ssh")


def test_each_audit_event_is_uploaded_once_across_a_new_file(tmp_path, monkeypatch):
    monkeypatch.setattr(audit_log, "FOLDER", tmp_path)
    monkeypatch.setattr(audit_log, "UPLOADED", tmp_path / "uploaded")
    master, file = FakeMachine(), tmp_path / "audit.log"
    master.cluster["keepsAuditLog"] = True

    def log_and_upload(text):
        with file.open("a") as open_file:
            open_file.write(text)
        audit_log.upload(master)

    log_and_upload("one\ntw")
    log_and_upload("o\n")
    file.write_text(file.read_text() + "three\n")
    file.rename(tmp_path / "audit-2026.log")
    log_and_upload("four\n")
    log_and_upload("")
    objects = master.bucket.client.objects.items()
    pieces = [gzip.decompress(body) for (_, key), body in objects if key.startswith(layout.AUDIT_LOGS)]
    assert pieces == [b"one\n", b"two\n", b"three\n", b"four\n"]
