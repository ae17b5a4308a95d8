"""What keeps a machine, which shares the host's kernel, from harming the host."""

import runpy
import tomllib
from pathlib import Path

import pytest
import yaml

from keelson_sandbox.hosts import container, guest
from tests.sandbox.test_hosts_network import VPC, instance

DATA = Path(guest.__file__).parent / "data"
EVERY_CAPABILITY = 2**41 - 1


def config(cgroup_v2=True, capability_bits=EVERY_CAPABILITY):
    settings = container.Settings("ip-10-0-0-10", Path("/m"), "i-1", "/proc/2/fd/9", "/dev/pts/4", [600000])
    return container.config(settings, container.Host(cgroup_v2, capability_bits))


@pytest.fixture
def root(tmp_path):
    guest.install(tmp_path, instance(), VPC)
    return tmp_path


def test_a_machine_has_its_own_namespaces():
    namespaces = {each["type"]: each.get("path") for each in config()["linux"]["namespaces"]}
    assert namespaces == dict.fromkeys(["pid", "mount", "cgroup", "ipc", "uts"]) | {"network": "/proc/2/fd/9"}


def test_a_machine_is_limited_and_stays_under_the_callers_cgroup():
    linux = config()["linux"]
    assert not Path(linux["cgroupsPath"]).is_absolute()
    assert 0 < linux["resources"]["memory"]["limit"] <= 4 * 2**30
    assert 0 < linux["resources"]["pids"]["limit"] <= 4000


def test_only_its_own_volumes_are_allowed_as_devices():
    assert config()["linux"]["resources"]["devices"] == [
        {"allow": False, "access": "rwm"},
        {"allow": True, "type": "b", "major": 7, "minor": 600000, "access": "rwm"},
    ]


def test_dev_is_private_and_nothing_of_the_hosts_is_bound_in():
    mounts = {each["destination"]: each for each in config()["mounts"]}
    assert mounts["/dev"]["type"] == "tmpfs"
    sources = [each["source"] for each in mounts.values() if each["type"] == "bind"]
    assert [source for source in sources if not source.startswith("/m/")] == ["/dev/pts/4"]


def test_the_kernels_settings_are_read_only():
    assert "ro" in next(each for each in config()["mounts"] if each["destination"] == "/sys")["options"]
    assert "/proc/sys" in config()["linux"]["readonlyPaths"]
    assert "/proc/sysrq-trigger" in config()["linux"]["maskedPaths"]


def test_init_shadows_what_the_kubelet_sets_and_stops_at_any_failure(root):
    lines = (root / config()["process"]["args"][0].lstrip("/")).read_text().splitlines()
    assert "set -eu" in lines
    assert {line.split()[1] for line in lines if line.startswith("shadow ")} == {
        "vm/overcommit_memory",
        "vm/panic_on_oom",
        "kernel/panic",
        "kernel/panic_on_oops",
        "kernel/keys/root_maxkeys",
        "kernel/keys/root_maxbytes",
        "fs/inotify/max_user_instances",
        "fs/inotify/max_user_watches",
    }
    assert [line.split()[-1] for line in lines if "remount" in line] == ["/proc/sys/net"]
    assert "ln -s /dev/null /dev/kmsg" in lines


@pytest.mark.parametrize("name", ["SYS_BOOT", "SYS_MODULE", "SYS_TIME", "SYS_RAWIO", "SYS_RESOURCE"])
def test_capabilities_that_reach_the_host_are_withheld(name):
    sets = config()["process"]["capabilities"]
    assert "CAP_SYS_ADMIN" in sets["bounding"]
    assert all(f"CAP_{name}" not in each for each in sets.values())


def test_no_capability_is_asked_for_that_the_host_lacks():
    assert config(capability_bits=1 << 21)["process"]["capabilities"]["bounding"] == ["CAP_SYS_ADMIN"]


def test_systemd_is_forced_onto_cgroup_v1_only_where_the_host_has_it():
    assert "systemd.unified_cgroup_hierarchy=0" in config(cgroup_v2=False)["process"]["args"]
    assert config(cgroup_v2=True)["process"]["args"][1:] == []


@pytest.mark.parametrize("unit", ["udevd", "binfmt", "modules-load", "timesyncd"])
def test_units_that_act_on_the_kernel_are_masked(root, unit):
    assert (root / f"etc/systemd/system/systemd-{unit}.service").readlink() == Path("/dev/null")


def test_cloud_init_looks_only_at_its_seed(root):
    [file] = (root / "etc/cloud/cloud.cfg.d").iterdir()
    assert yaml.safe_load(file.read_text())["datasource_list"] == ["NoCloud"]


def test_containerd_is_confined_and_keeps_its_other_settings():
    program = runpy.run_path(str(DATA / "confine-containerd"))
    own = """
        version = 2
        imports = ["/etc/containerd/more.toml"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = 'a "quoted" näme'
        restrict_oom_score_adj = false
        decoders = [{name = "a", limits = {share = 0.5}}, {name = "b"}]
        containerd.runtimes.runc = {privileged_without_host_devices = false, options.SystemdCgroup = true}
        containerd.runtimes.other = {options.BinaryName = "/usr/sbin/runc"}
    """
    confined = tomllib.loads("\n".join(program["toml_lines"](program["confine"](tomllib.loads(own)))))
    no_devices = {
        "privileged_without_host_devices": True,
        "privileged_without_host_devices_all_devices_allowed": False,
    }
    runtimes = {
        "runc": no_devices | {"options": {"SystemdCgroup": True}},
        "other": no_devices | {"options": {}},
    }
    cri = {
        "sandbox_image": 'a "quoted" näme',
        "restrict_oom_score_adj": True,
        "disable_apparmor": True,
        "decoders": [{"name": "a", "limits": {"share": 0.5}}, {"name": "b"}],
        "containerd": {"runtimes": runtimes},
    }
    assert confined == {"version": 2, "plugins": {"io.containerd.grpc.v1.cri": cri}}


def test_a_privileged_container_can_write_only_its_own_network_settings():
    confine = runpy.run_path(str(DATA / "confine-container"))["confine"]
    sources = ["/sys", "/sys/module/", "/proc/sys/vm", "/proc/sys/net/ipv4", "/sys/fs/cgroup", "/system"]
    mounts = [{"type": "bind", "source": source, "options": ["rbind", "rw"]} for source in sources]
    mounts.append({"type": "sysfs", "source": "sysfs", "options": ["nosuid", "rw"]})
    confined = confine({"linux": {"readonlyPaths": None}, "mounts": mounts}, ["kernel", "net", "vm"])
    writable = [mount["source"] for mount in confined["mounts"] if "rw" in mount["options"]]
    assert writable == ["/proc/sys/net/ipv4", "/sys/fs/cgroup", "/system"]
    assert all("ro" in mount["options"] for mount in confined["mounts"] if mount["source"] not in writable)
    read_only = confined["linux"]["readonlyPaths"]
    assert [path for path in read_only if path.startswith("/proc/sys/")] == [
        "/proc/sys/kernel",
        "/proc/sys/vm",
    ]
    assert "/proc/sysrq-trigger" in read_only


def test_an_ordinary_container_keeps_its_restrictions():
    confine = runpy.run_path(str(DATA / "confine-container"))["confine"]
    linux = confine({"linux": {"readonlyPaths": ["/proc/sys"], "maskedPaths": ["/proc/keys"]}}, ["vm"])[
        "linux"
    ]
    assert "/proc/sys" in linux["readonlyPaths"]
    assert "/proc/keys" in linux["maskedPaths"]


def test_a_machine_sees_its_types_memory_and_no_swap():
    files = guest.proc_files(8192, "MemTotal: 99 kB\nSwapTotal: 99 kB\n")
    assert files["meminfo"].split()[:6] == ["MemTotal:", "8388608", "kB", "SwapTotal:", "0", "kB"]
    assert len(files["swaps"].splitlines()) == 1
