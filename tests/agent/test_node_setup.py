"""What the agent sets on a node: containerd's config, the kernel's limits and the pods' prefixes."""

import tomllib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulumi_keelson.agent import metadata, system
from pulumi_keelson.agent.boot import host, pod_network
from pulumi_keelson.protocol import containerd
from pulumi_keelson.protocol.containerd import CRI, IMAGES, RUNTIME
from pulumi_keelson.protocol.errors import Failure, PermanentFailure
from tests.agent.fakes import Clock, FakeMachine, aws_error

GPU = '[plugins."{}".containerd.runtimes.nvidia]\nruntime_type = "io.containerd.runc.v2"\n'


@pytest.mark.parametrize(
    ("release", "plugin", "version"), [(None, CRI, 2), ("2.1.9", CRI, 2), ("2.1.9", RUNTIME, 3)]
)
def test_a_drop_in_adds_to_keelsons_settings_in_its_own_format(release, plugin, version):
    config = containerd.config(release, "pause:1", {"gpu.toml": GPU.format(plugin)})
    runtimes = config["plugins"][plugin]["containerd"]["runtimes"]
    assert config["version"] == version
    assert runtimes.keys() == {"runc", "nvidia"}
    assert runtimes["runc"]["options"] == {"SystemdCgroup": True}


def test_a_later_drop_in_wins():
    texts = {name: f'[debug]\nlevel = "{name}"' for name in ("b", "a")}
    assert containerd.config(None, "", texts)["debug"] == {"level": "b"}


def test_hosts_files_are_read_unless_containerd_would_refuse_that():
    assert containerd.config("2.1.9", "", {})["plugins"][IMAGES]["registry"] == {
        "config_path": "/etc/containerd/certs.d"
    }
    mirror = f'[plugins."{CRI}".registry.mirrors."docker.io"]\nendpoint = ["https://m.example.com"]'
    assert "config_path" not in containerd.config(None, "", {"m": mirror})["plugins"][CRI]["registry"]


VALUES = st.recursive(
    st.text() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), VALUES, max_size=4))
def test_any_config_is_read_back_as_written(document):
    assert tomllib.loads(containerd.to_toml(document)) == document


def test_limits_are_raised_and_never_lowered(tmp_path, monkeypatch):
    folder = tmp_path / "fs/inotify"
    folder.mkdir(parents=True)
    (folder / "max_user_instances").write_text("128\n")
    (folder / "max_user_watches").write_text("1048576\n")
    monkeypatch.setattr(host, "SYSCTLS", tmp_path)
    host.raise_limits(FakeMachine())
    assert [int(file.read_text()) for file in sorted(folder.iterdir())] == [8192, 1048576]


@pytest.fixture
def interface(monkeypatch, tmp_path):
    made = SimpleNamespace(prefixes=[], asked=[], refusal=None)

    def assign(NetworkInterfaceId, Ipv4PrefixCount):
        if made.refusal:
            raise aws_error(made.refusal)
        made.asked.append((NetworkInterfaceId, Ipv4PrefixCount))

    def prefixes_of(group):
        machine = FakeMachine(group)
        machine.ec2 = SimpleNamespace(assign_private_ip_addresses=assign)
        return pod_network._prefixes(machine, "own", 3)

    made.prefixes_of = prefixes_of
    documents = {"own/interface-id": lambda: "eni-1", "own/ipv4-prefix": lambda: "\n".join(made.prefixes)}
    monkeypatch.setattr(metadata, "read", lambda path: documents[path]())
    monkeypatch.setattr(pod_network, "ASKED", tmp_path / "asked")
    monkeypatch.setattr(system, "time", Clock())
    return made


def test_a_worker_asks_once_for_the_prefixes_that_its_launch_lacked(interface):
    interface.prefixes = ["a"]
    for _ in range(2):
        with pytest.raises(Failure, match="has 1 IPv4 prefixes, and its pods need 3"):
            interface.prefixes_of("nodes-web")
    interface.prefixes = ["a", "b", "c"]
    assert interface.prefixes_of("nodes-web") == ["a", "b", "c"]
    assert interface.asked == [("eni-1", 2)]


def test_a_master_leaves_its_prefixes_to_the_roll(interface):
    with pytest.raises(Failure):
        interface.prefixes_of("master-0")
    assert interface.asked == []


def test_a_full_subnet_is_not_waited_for(interface):
    interface.refusal = "InsufficientCidrBlocks"
    with pytest.raises(PermanentFailure, match="lacks 3 IPv4 prefixes"):
        interface.prefixes_of("nodes-web")
