"""The log that is kept for the day when the host goes down."""

import os
import socket

import pytest

from keelson_sandbox import host_log, recorder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path / "state"))


def test_a_line_is_synced_after_it_is_written(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    host_log.note("hello")
    file = host_log.path().stat()
    assert (synced[0].st_ino, synced[0].st_size) == (file.st_ino, file.st_size)
    assert file.st_mode & 0o777 == 0o600


def test_the_log_is_bounded_and_keeps_the_newest_lines(monkeypatch):
    monkeypatch.setattr(host_log, "FILE_BYTES", 200)
    for number in range(20):
        host_log.note(f"line {number}")
    files = sorted(host_log.path().parent.glob("host.log*"), reverse=True)
    assert [file.stat().st_size <= 200 for file in files] == [True, True]
    numbers = [int(line.split()[-1]) for file in files for line in file.read_text().splitlines()]
    assert numbers == list(range(numbers[0], 20))


@pytest.mark.skipif(not os.access("/proc/meminfo", os.R_OK), reason="the recorder runs only on Linux")
def test_kernel_messages_are_recorded_up_to_the_last_moment(monkeypatch):
    # Like /dev/kmsg, this socket gives one message for each read.
    kernel, reader = socket.socketpair(type=socket.SOCK_DGRAM)
    reader.setblocking(False)
    monkeypatch.setattr(recorder, "_open_kernel_log", lambda: [reader.fileno()])
    with kernel, reader, recorder.recording():
        kernel.send(b"3,7,99,-;Out of memory\n SUBSYSTEM=memory\n")
    lines = [line.split(" ", 2)[2] for line in host_log.path().read_text().splitlines()]
    assert "kernel 3,7,99,-;Out of memory" in lines
    assert lines[-2].startswith("sample available_mib=")
    assert lines[-1] == "recording ends"
