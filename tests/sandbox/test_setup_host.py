"""The host check, on made-up hosts: a folder plays the root, and shell scripts play the programs."""

import ast
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from keelson_sandbox import host_check, paths
from keelson_sandbox.host_check import check

ROOT = Path(__file__).parents[2]
RELEASE = "6.1.0"
APT = "apt-get install --yes --no-install-recommends"
KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
INSTANCES = "proc/sys/fs/inotify/max_user_instances"


class FakeHost(host_check.Host):
    """Debian as root, with all that is needed and a kernel without modules. It logs what would change it."""

    def __init__(self, root):
        super().__init__(root, str(root / "bin"))
        self.is_root, self.can_get_pip = True, True
        self.system, self.release, self.processor = "Linux", RELEASE, "x86_64"
        self.cache, self.state = root / "cache", root / "cache/state"
        for name in (*host_check.PROGRAMS, "git", "make"):
            self.program(name)
        for name in ("apt-get", "modprobe", "sysctl"):
            self.tool(name)
        self.write(KEYRING)
        self.write("dev/loop-control")
        self.write("sys/module/loop/parameters/max_part", "0\n")
        self.write("proc/meminfo", "MemTotal:       16000000 kB\n")
        self.write(INSTANCES, "1024\n")

    def write(self, name, text=""):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def program(self, name, script=""):
        self.write(f"bin/{name}", f"#!/bin/sh\nPATH=/usr/bin:/bin\ncd '{self.root}'\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def tool(self, name, script=""):
        self.program(name, f'echo {name} "$@" >> changes\n{script}')

    def remove(self, *names):
        for name in names:
            (self.root / name).unlink()

    def changes(self):
        return [line.partition(" --quiet")[0] for line in self.read("changes").splitlines()]


def free_disk(monkeypatch, gib):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=gib * 2**30))


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(host_check, "fcntl", SimpleNamespace(ioctl=lambda device, request: 0))
    free_disk(monkeypatch, 100)
    return FakeHost(tmp_path)


@pytest.fixture
def said(capfd):
    return lambda: capfd.readouterr().err


@pytest.mark.parametrize("goal", host_check.GOALS)
def test_a_complete_host_passes_in_silence(host, said, goal):
    assert check(host, goal, may_install=True)
    assert (said(), host.changes()) == ("", [])


def test_start_reports_everything_at_once_as_one_line_and_changes_nothing(host, said):
    host.remove("bin/nft", "bin/debootstrap", "bin/sysctl", KEYRING)
    host.write(INSTANCES, "128\n")
    assert not check(host, "start")
    assert said().splitlines()[-2:] == [
        "Paste this line:",
        f"  apt-get update && {APT} debian-archive-keyring debootstrap nftables procps"
        " && sysctl -w fs.inotify.max_user_instances=512",
    ]
    assert host.changes() == []


def test_root_installs_what_is_missing_and_says_so(host, said):
    host.remove("bin/nft", "bin/git")
    host.write(INSTANCES, "128\n")
    host.tool("apt-get", "cp bin/ip bin/nft; cp bin/ip bin/git")
    host.tool("sysctl", f"echo 512 > {INSTANCES}")
    assert check(host, "test", may_install=True)
    commands = ["apt-get update", f"{APT} git nftables", "sysctl -w fs.inotify.max_user_instances=512"]
    assert host.changes() == commands
    assert said().splitlines()[-3:] == [f"+ {command}" for command in commands]


def test_an_install_that_fails_stops_with_what_is_still_missing(host, said):
    host.remove("bin/nft")
    host.tool("apt-get", "exit 100")
    assert not check(host, "demo", may_install=True)
    assert "This host lacks:\n  - the program nft\n" in said()


def test_nothing_is_installed_on_a_host_that_could_not_go_on_anyway(host, said):
    host.remove("bin/nft")
    host.processor = "riscv64"
    assert not check(host, "demo", may_install=True)
    assert host.changes() == []
    assert "this is riscv64\nIn part, the fix is:" in said()


def test_another_distribution_is_told_and_left_alone(host, said):
    host.remove("bin/apt-get", "bin/nft")
    host.write(INSTANCES, "128\n")
    assert not check(host, "demo", may_install=True)
    assert "this system's package manager" in said()
    assert host.changes() == []


def test_without_root_the_demo_goes_on_to_its_preview(host, said):
    host.is_root = False
    host.remove("bin/nft", "dev/loop-control")
    assert check(host, "demo", may_install=True)
    assert said().endswith(f"  sudo apt-get update && sudo {APT} nftables\n")
    assert check(host, "start")
    assert (said(), host.changes()) == ("", [])


def test_without_root_a_missing_venv_module_stops_and_shares_the_line(host, said):
    host.is_root, host.can_get_pip = False, False
    host.remove("bin/nft")
    (host.root / "usr/bin").mkdir()
    (host.root / "usr/bin/python3").symlink_to(sys.executable)
    assert not check(host, "demo", may_install=True)
    assert said().endswith(f"sudo {APT} nftables python3-venv\n")


def test_what_boots_nothing_needs_no_machine_packages(host):
    host.remove(*(f"bin/{name}" for name in host_check.PROGRAMS), KEYRING, "dev/loop-control")
    assert check(host, "setup") and check(host, "quick")
    host.system = "Darwin"
    assert check(host, "demo")


@pytest.mark.parametrize(
    ("fact", "value", "words"),
    [
        ("python", (3, 10), "Python 3.11 or later: this is 3.10. Give make PYTHON=python3.12"),
        ("release", "5.4.0-216-generic", "Linux 5.8 or later: this is 5.4.0-216-generic"),
    ],
)
def test_an_old_version_is_named(host, said, fact, value, words):
    host.program("python3.12")
    setattr(host, fact, value)
    assert not check(host, "demo")
    assert words in said()


@pytest.mark.parametrize("module", host_check.PROBES)
def test_a_kernel_feature_is_tried_and_its_module_loaded(host, said, module):
    probe = host_check.PROBES[module]
    host.program("unshare", f'case "$*" in *"{probe}") test -e loaded || {{ echo no >&2; exit 1; }}; esac')
    assert not check(host, "demo", may_install=True)
    assert said() == f"This host lacks:\n  - the kernel's {module} driver (no)\n"
    host.write(f"lib/modules/{RELEASE}/modules.dep", f"kernel/{module}.ko.xz:\n")
    host.tool("modprobe", "touch loaded")
    assert check(host, "demo", may_install=True)
    assert host.changes() == [f"modprobe {module}"]


def test_without_its_program_a_feature_is_looked_up_in_the_kernels_lists(host, said):
    host.remove("bin/nft", "bin/ip")
    host.write(f"lib/modules/{RELEASE}/modules.builtin", "kernel/drivers/net/veth.ko\n")
    check(host, "start")
    drivers = [line for line in said().splitlines() if "driver" in line]
    assert drivers == ["  - the kernel's nf_tables driver (this kernel was built without it)"]


def test_an_unprivileged_container_is_told_so_once(host, said):
    host.program("unshare", "echo Operation not permitted >&2; exit 1")
    assert not check(host, "start")
    assert said().count("Operation not permitted") == 1


def test_a_loop_control_with_no_driver_behind_it_is_not_believed(host, said, monkeypatch):
    monkeypatch.setattr(host_check, "fcntl", fcntl)
    shutil.rmtree(host.root / "sys/module/loop")
    host.write(f"lib/modules/{RELEASE}/modules.dep", "kernel/drivers/block/loop.ko:\n")
    assert not check(host, "start")
    assert said().endswith("Paste this line:\n  modprobe loop\n")


def test_a_low_inotify_limit_only_warns(host, said):
    host.write("proc/sys/fs/inotify/max_user_watches", "8192\n")
    assert check(host, "start")
    assert said().endswith("  sysctl -w fs.inotify.max_user_watches=65536\n")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("proc/meminfo", "MemTotal:  2097152 kB\n"),
        ("sys/fs/cgroup/memory.max", "2147483648\n"),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", "2147483648\n"),
    ],
)
def test_too_little_memory(host, said, file, text):
    host.write("sys/fs/cgroup/memory.max", "max\n")
    host.write(file, text)
    assert not check(host, "demo")
    assert "GiB of memory: there are 2.0" in said()


def test_an_empty_cache_needs_more_disk_than_a_full_one(host, said, monkeypatch):
    free_disk(monkeypatch, 5)
    assert not check(host, "start")
    assert f"10 GiB of free disk in {host.root}: there are 5.0" in said()
    (host.cache / "mirror").mkdir(parents=True)
    assert check(host, "start")


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "KEELSON_SANDBOX_CACHE", "KEELSON_SANDBOX_STATE"])
def test_it_looks_at_the_folders_that_the_sandbox_uses(monkeypatch, variable):
    monkeypatch.setenv(variable, "elsewhere")
    host = host_check.Host()
    assert (host.cache, host.state) == (paths.cache_dir(), paths.state_dir())


@pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="the probes need Linux and root")
def test_the_probes_pass_on_the_real_kernel_and_can_fail():
    host = host_check.Host()
    if host_check.program_lacks(host, host_check.PROGRAMS) and not os.environ.get("CI"):
        pytest.skip("the probes need the machines' packages")
    for probe in host_check.PROBES.values():
        assert host.failure_of(f"{host_check.UNSHARE} {probe}") == ""
    assert host.failure_of(f"{host_check.UNSHARE} ip link add type nonesuch") != ""


def test_it_is_a_plain_script_that_an_old_python_can_read():
    tree = ast.parse(Path(host_check.__file__).read_text(), feature_version=(3, 6))
    # An old Python would evaluate `list[str]`, and fail.
    annotations = [
        getattr(node, field, None) for node in ast.walk(tree) for field in ("annotation", "returns")
    ]
    assert not any(isinstance(annotation, ast.Subscript | ast.BinOp) for annotation in annotations)
    subprocess.run([sys.executable, "-S", host_check.__file__, "setup"], check=True)


def test_with_no_python_at_all_the_wrapper_says_what_to_paste(host):
    (host.root / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/check-host", host.root / "scripts")
    host.program("dirname", 'dirname "$1"')
    host.program("id", "echo 1000")
    command = [host.root / "scripts/check-host", "demo", "--install"]
    done = subprocess.run(command, env={"PATH": host.path}, capture_output=True, text=True)
    assert (done.returncode, host.changes()) == (1, [])
    assert done.stderr.endswith(f"  sudo apt-get update && sudo {APT} python3 python3-venv\n")

    host.program("id", "echo 0")
    host.program("unpacked", 'echo "$@"')
    host.tool("apt-get", "cp bin/unpacked bin/python3")
    done = subprocess.run(command, env={"PATH": host.path}, capture_output=True, text=True)
    assert host.changes() == ["apt-get update", f"{APT} python3 python3-venv"]
    assert done.stdout == "-I sandbox/host_check.py demo --install\n"


@pytest.mark.parametrize(
    ("target", "goal"),
    [("demo", "demo --install"), *((name, "test --install") for name in ("test", "drills", "bench"))],
)
def test_make_checks_the_host_before_anything_else(target, goal):
    command = ["make", "--no-print-directory", "--dry-run", "--always-make", target]
    steps = subprocess.check_output(command, cwd=ROOT, text=True)
    assert steps.splitlines()[0].endswith(f"scripts/check-host {goal}")
