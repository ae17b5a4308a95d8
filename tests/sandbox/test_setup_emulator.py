"""Fetching the emulator on first use. A tiny wheel in a local folder plays its packages and their index."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from keelson_sandbox import cli, emulator, emulator_install, host_check, launcher, lifecycle
from keelson_sandbox.errors import SandboxError

# Points the real modules at the made-up requirement, before the package's own start-up runs again.
PROCESS = """
import importlib, pathlib, sys, keelson_sandbox
keelson_sandbox.emulator.REQUIREMENTS = pathlib.Path(sys.argv[1])
importlib.reload(keelson_sandbox)
"""
ENSURE = "from keelson_sandbox import emulator_install; emulator_install.ensure()\n"


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "toy_cloud-2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy_cloud.py", "VERSION = 2")
        wheel.writestr(
            "toy_cloud-2.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy-cloud\nVersion: 2\n"
        )
        wheel.writestr("toy_cloud-2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("toy_cloud-2.dist-info/RECORD", "")
    (tmp_path / "requirements.txt").write_text("# A comment.\ntoy-cloud==2\n")
    monkeypatch.setattr(emulator, "REQUIREMENTS", tmp_path / "requirements.txt")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    return wheels


def process(script, **variables):
    command = [sys.executable, "-c", PROCESS + script, emulator.REQUIREMENTS]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def cached():
    return sorted(entry.name for entry in emulator.folder().parent.iterdir() if entry.is_dir())


def put_version(folder, version):
    (folder / f"toy_cloud-{version}.dist-info").mkdir(parents=True)
    (folder / f"toy_cloud-{version}.dist-info/METADATA").write_text(f"Name: toy-cloud\nVersion: {version}\n")
    (folder / "toy_cloud.py").write_text(f"VERSION = {version}")


def test_two_first_starts_after_an_interrupted_one_share_one_whole_install(wheels):
    (emulator.folder().parent / "partial-killed/packages").mkdir(parents=True)
    both = [process(ENSURE + "import toy_cloud; print(toy_cloud.__file__)") for _ in range(2)]
    assert [one.communicate()[0] for one in both] == [f"{emulator.folder() / 'toy_cloud.py'}\n"] * 2
    assert cached() == [emulator.folder().name]
    assert not emulator.is_importable(), "the environment itself was changed"


@pytest.mark.parametrize(("own_version", "used"), [(1, "cache"), (2, "own")])
def test_every_process_prefers_the_environments_packages_only_if_they_suit(
    wheels, tmp_path, own_version, used
):
    put_version(emulator.folder(), 2)
    put_version(tmp_path / "own", own_version)
    found = process("import toy_cloud; print(toy_cloud.__file__)", PYTHONPATH=str(tmp_path / "own"))
    assert Path(found.communicate()[0]).is_relative_to(tmp_path / used)


def test_offline_it_says_what_failed_and_leaves_nothing(wheels):
    next(wheels.iterdir()).unlink()
    with pytest.raises(
        SandboxError, match=r"(?s)Could not fetch the AWS emulator.*toy-cloud.*extra `sandbox`"
    ):
        emulator_install.ensure()
    assert cached() == []


def test_a_damaged_or_unwritable_cache_is_named(wheels, monkeypatch):
    emulator.folder().mkdir(parents=True)
    with pytest.raises(SandboxError, match=f"{emulator.folder()} is damaged"):
        emulator_install.ensure()
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(emulator.REQUIREMENTS))
    with pytest.raises(SandboxError, match="Set KEELSON_SANDBOX_CACHE"):
        emulator_install.ensure()


def test_other_requirements_or_another_python_get_their_own_folder(wheels, monkeypatch):
    folders = {emulator.folder()}
    emulator.REQUIREMENTS.write_text("toy-cloud==3\n")
    folders.add(emulator.folder())
    with monkeypatch.context() as patch:
        patch.setattr(sys.implementation, "cache_tag", "cpython-399")
        folders.add(emulator.folder())
    assert len(folders) == 3


@pytest.mark.parametrize("has_uv", [True, False])
def test_without_pip_it_uses_uv_or_else_a_throwaway_environment(wheels, monkeypatch, has_uv):
    commands = []

    def run(command, scratch):
        commands.append(" ".join(command).replace(str(scratch), "TMP").replace(sys.executable, "PYTHON"))
        if "--target" in command:
            put_version(scratch / "packages", 2)

    monkeypatch.setattr(emulator_install, "find_spec", lambda name: None)
    monkeypatch.setattr(emulator_install.shutil, "which", lambda name: name if has_uv else None)
    monkeypatch.setattr(emulator_install, "_run", run)
    emulator_install.ensure()
    with_venv = ["PYTHON -m venv TMP/venv", "TMP/venv/bin/python -m pip install"]
    starts = ["uv pip install --python PYTHON"] if has_uv else with_venv
    assert [command[: len(start)] for command, start in zip(commands, starts, strict=True)] == starts


@pytest.mark.parametrize(
    ("arguments", "is_running", "host_suits", "steps"),
    [
        ("start --vpn", False, True, ["check", "fetch", "command"]),
        ("start", False, False, ["check"]),
        ("start", True, False, ["fetch", "command"]),
        ("run pulumi up", True, True, ["fetch", "command"]),
        *(
            (line, False, True, ["command"])
            for line in ("", "-h", "start --help", "start --bogus", "run true")
        ),
        *((line, True, True, ["command"]) for line in ("stop", "status")),
    ],
)
def test_only_commands_that_need_them_check_and_fetch(monkeypatch, arguments, is_running, host_suits, steps):
    done = []
    monkeypatch.setattr(sys, "argv", ["keelson-sandbox", *arguments.split()])
    monkeypatch.setattr(launcher, "find_spec", lambda name: None)
    monkeypatch.setattr(lifecycle, "running", lambda: is_running)
    monkeypatch.setattr(host_check, "check", lambda host, goal: done.append("check") or host_suits)
    monkeypatch.setattr(emulator_install, "ensure", lambda: done.append("fetch"))
    monkeypatch.setattr(cli.main, "main", lambda: done.append("command"))
    if "command" in steps:
        launcher.main()
    else:
        with pytest.raises(SystemExit, match="1"):
            launcher.main()
    assert done == steps
