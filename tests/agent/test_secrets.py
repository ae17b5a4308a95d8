"""How secrets, registries and further volumes are set up on a machine."""

import ctypes
import struct
import tomllib
from dataclasses import replace

import pytest

from pulumi_keelson.agent.boot import disks, host, pod_network
from pulumi_keelson.agent.control_plane import config_files
from pulumi_keelson.agent.software import registries
from pulumi_keelson.agent.trust import secrets
from pulumi_keelson.agent.upkeep import schedule
from pulumi_keelson.protocol import containerd, layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import FakeMachine

WORD = {"secret": "word"}
AUTH = {"username": "robot", "password": WORD}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    for module, name in ((registries, "FOLDER"), (config_files, "FOLDER"), (pod_network, "MASQUERADED")):
        monkeypatch.setattr(module, name, tmp_path / module.__name__)
    made = FakeMachine()
    store(made, "one", "first-value\r\n")
    return made


def store(machine, version, value):
    machine.bucket.write(layout.secret("word"), {"version": version, "value": value})
    use(machine, secrets={"word": version})


def use(machine, **changes):
    machine.settings = replace(machine.settings, **changes)


def test_undoing_a_change_finds_the_former_value(machine):
    assert secrets.value(machine, WORD) == "first-value\r\n"
    store(machine, "two", "second-value")
    assert secrets.value(machine, WORD) == "second-value"
    use(machine, secrets={"word": "one"})
    assert secrets.value(machine, WORD) == "first-value\r\n"
    secrets.forget_unused(machine)
    assert [file.name for file in secrets.KEPT.iterdir()] == ["word.one"]


def test_a_secret_file_is_roots_alone_and_goes_with_its_setting(machine, tmp_path):
    use(machine, secret_files={str(file := tmp_path / "etc/word"): WORD})
    secrets.write_files(machine)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"first-value\r\n", 0o600)
    use(machine, secret_files={})
    secrets.write_files(machine)
    assert not file.exists()


def test_a_part_of_a_secret_that_a_program_quotes_is_hidden(machine):
    store(machine, "two", 'users:\n- user: {token: "open-sesame"}\n')
    secrets.value(machine, WORD)
    assert secrets.scrubbed("cannot parse open-sesame of users:") == "cannot parse [hidden] of users:"


def test_a_duty_that_fails_with_a_secret_neither_reports_nor_logs_it(machine, caplog):
    def fail(machine):
        raise Failure(f"the registry refused {secrets.value(machine, WORD).strip()}")

    schedule.perform(machine, schedule.Duty("keep software", 60, fail))
    assert machine.status.problems == {"keep software": "the registry refused [hidden]"}
    assert "the registry refused [hidden]" in caplog.text


def test_a_pod_learns_that_its_files_changed_but_not_what_they_hold(machine):
    use(machine, config_files={"kube-apiserver": {"a": WORD, "b": {"text": "plain"}}})
    config_files.place(machine, "kube-apiserver")
    assert config_files.versions(machine, "kube-apiserver") == {"a": "one", "b": "plain"}
    use(machine, config_files={"kube-apiserver": {"a": WORD}})
    config_files.place(machine, "kube-apiserver")
    assert [file.name for file in (config_files.FOLDER / "kube-apiserver").iterdir()] == ["a"]


def test_mirrors_keep_their_order_and_a_login_goes_to_its_own_host(machine):
    mirrors = [{"url": "https://z.example.com:5000/v2/hub", "auth": AUTH, "ca": "PEM"}, {"url": "http://a"}]
    use(machine, node=replace(machine.node, registries={"docker.io": {"host": mirrors}, "gone.io": {}}))
    (registries.FOLDER / "theirs.io").mkdir(parents=True)
    registries.write_hosts(machine)
    hosts = tomllib.loads((registries.FOLDER / "docker.io/hosts.toml").read_text())["host"]
    assert list(hosts) == [mirror["url"] for mirror in mirrors]
    assert (registries.FOLDER / "docker.io" / hosts[mirrors[0]["url"]]["ca"]).read_text() == "PEM"
    config = containerd.config("2.1.9", "pause", {}, {}, registries.logins(machine))
    assert config["plugins"][containerd.IMAGES]["registry"] == {
        "config_path": containerd.HOSTS_FOLDER,
        "configs": {"z.example.com:5000": {"auth": {"username": "robot", "password": "first-value"}}},
    }
    use(machine, node=replace(machine.node, registries={}))
    registries.write_hosts(machine)
    assert [folder.name for folder in registries.FOLDER.iterdir()] == ["theirs.io"]


def test_pods_keep_their_address_towards_a_range_that_is_added(machine, monkeypatch):
    loaded = []
    monkeypatch.setattr(pod_network, "run", lambda *_, stdin: loaded.append(stdin))
    pod_network.MASQUERADED.write_text("10.0.32.0/19")
    pod_network.follow_ranges(machine)
    machine.cluster["additionalCidrs"] = ["100.72.0.0/16"]
    pod_network.follow_ranges(machine)
    pod_network.follow_ranges(machine)
    assert ["100.72.0.0" in rules for rules in loaded] == [True]


def test_a_volume_is_found_by_the_name_that_its_disk_gives(monkeypatch, tmp_path):
    def identify(file, request, command):
        opcode, address, length, subject = struct.unpack_from("=B", command) + struct.unpack_from(
            "=Q4xII", command, 24
        )
        assert (request >> 16 & 0x3FFF, opcode, length, subject) == (len(command), 6, 4096, 1)
        ctypes.memmove(address + 3072, file.read().ljust(32), 32)

    for number, name in enumerate(["xvda", "/dev/xvdi", "xvdh"]):
        (tmp_path / f"nvme{number}n1").write_text(name)
    monkeypatch.setattr(disks, "DEVICES", tmp_path)
    monkeypatch.setattr(disks.fcntl, "ioctl", identify)
    assert [disks.find(f"/dev/xvd{letter}").name for letter in "hi"] == ["nvme2n1", "nvme1n1"]


def test_the_kernels_defaults_become_what_a_protective_kubelet_wants(monkeypatch, tmp_path):
    monkeypatch.setattr(host, "SYSCTLS", tmp_path)
    for name in host.KUBELETS_SYSCTLS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("0\n")
    host.set_kubelets_sysctls()
    assert [int((tmp_path / name).read_text()) for name in ("kernel/panic", "vm/panic_on_oom")] == [10, 0]
