"""What a new user does: the tutorial as it is written, from a clean environment outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.rehearsal import ROOT, UP_SECONDS
from tests.package.support import blocks, make_repository, outside_environment, run

pytestmark = [pytest.mark.machines, pytest.mark.long]


def tutorial():
    return [line for block in blocks("tutorial", "sh") for line in block.splitlines()]


def installation():
    """The tutorial's commands before it makes a project."""
    commands = tutorial()
    return commands[: commands.index("keelson init shop")]


class Terminal:
    """A user's shell in an empty folder, with $KEELSON set to a git URL of the working tree."""

    def __init__(self, folder, sandbox_state):
        self.home, self.logs = folder / "home", folder / "logs"
        self.home.mkdir()
        self.logs.mkdir()
        make_repository(folder / "repository")
        lines = (ROOT / "requirements.txt").read_text().splitlines()
        pins = [re.sub(r"\[.*\]", "", line) for line in lines if "==" in line]  # a constraint has no extras
        (folder / "constraints.txt").write_text("\n".join(pins))
        self.env = outside_environment() | {
            "KEELSON": f"git+{(folder / 'repository').as_uri()}",
            "KEELSON_SANDBOX_STATE": sandbox_state,
            "PIP_CONSTRAINT": str(folder / "constraints.txt"),
            "PIP_COMPILE": "0",  # so only what is imported gets compiled
        }
        # The tests' own Python, without their packages.
        self.env["PATH"] = f"{Path(sys.base_prefix) / 'bin'}:{self.env['PATH']}"

    def type(self, *commands):
        """Runs them in one shell, up to the first that fails."""
        logs = [self.logs / f"{number:02}.log" for number in range(len(commands))]
        script = "".join(f"{{ {line}\n}} >'{log}' 2>&1\n" for line, log in zip(commands, logs, strict=True))
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=self.home,
            env=self.env,
            stdin=subprocess.DEVNULL,
            timeout=UP_SECONDS,
        )
        self.said = [
            (line, log.read_text()) for line, log in zip(commands, logs, strict=True) if log.exists()
        ]
        assert done.returncode == 0, f"`{self.said[-1][0]}` failed:\n{self.said[-1][1][-6000:]}"

    def outputs(self, words):
        return [output for command, output in self.said if words in command]


@pytest.fixture
def terminal(rehearsal, tmp_path):
    """Its sandbox takes the place of the rehearsal's, so that only one runs."""
    rehearsal.stop()
    (rehearsal.folder / "sound").unlink(missing_ok=True)
    yield Terminal(tmp_path, rehearsal.env["KEELSON_SANDBOX_STATE"])
    rehearsal.stop()


def pods_by_machine(listing):
    return {machine: int(pods) for pods, machine in re.findall(r"(\d+) +(aws://\S+)", listing)}


def ready_nodes(listing):
    return len(re.findall(r"^\S+ +Ready ", listing, re.M))


def test_the_tutorial_from_a_wheel(terminal, tmp_path):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--wheel-dir",
        tmp_path,
        ".",
        cwd=tmp_path / "repository",
    )
    [wheel] = tmp_path.glob("keelson-*.whl")
    terminal.env["KEELSON"] = str(wheel)
    terminal.type(*tutorial())

    assert "no errors, no warnings" in terminal.outputs("keelson check")[0]
    [diff] = terminal.outputs("keelson diff")
    assert "Restarts `workers`" in diff and "nodeGroups.workers.kubelet.maxPods" in diff
    preview = terminal.outputs("pulumi preview")[0]
    assert re.search(r"maxPods *: 110 => 60", preview) and len(preview.splitlines()) <= 40, preview

    before, after = map(pods_by_machine, terminal.outputs("kubectl get nodes"))
    assert list(before.values()) == [110, 110, 110]
    assert sorted((machine in before, pods) for machine, pods in after.items()) == [
        (True, 60),
        (True, 60),
        (True, 110),
    ]
    assert terminal.outputs("keelson check")[1].count("no errors") == 3
    [prod] = terminal.outputs("pulumi preview -s prod")
    assert "cluster-master-2" in prod and "cluster-nodes-workers" in prod
    stack = (terminal.home / "shop/stacks/Pulumi.dev.yaml").read_text()
    assert "maxPods" not in stack and "encryptionsalt" not in stack


def test_the_ha_topology_comes_up_with_no_environment_activated(terminal):
    sandbox = "../keelson-env/bin/keelson-sandbox"
    terminal.type(
        *installation(),
        "deactivate",
        "keelson-env/bin/keelson init shop --topology ha",
        "cd shop",
        f"{sandbox} start",
        f"{sandbox} run -- pulumi up -s ha --yes --skip-preview",
        f"{sandbox} run -- kubectl get nodes",
        f"{sandbox} run -- kubectl get nodes -l node-role.kubernetes.io/control-plane",
    )
    assert list(map(ready_nodes, terminal.outputs("kubectl get nodes"))) == [5, 3]


def test_the_two_clusters_of_the_example_come_up(terminal):
    shutil.copytree(ROOT / "examples/two-clusters", terminal.home / "storefront")
    inside = "keelson-sandbox run --"
    looks = [
        command
        for site in ("primary", "standby")
        for command in (
            f"{inside} pulumi stack output {site}Kubeconfig --show-secrets > {site}.yaml",
            f"{inside} kubectl --kubeconfig {site}.yaml get nodes -L topology.kubernetes.io/region",
            f"{inside} kubectl --kubeconfig {site}.yaml get configmap shop -o jsonpath={{.data.site}}",
        )
    ]
    terminal.type(
        *installation(),
        "cd storefront",
        "keelson-sandbox start",
        f"{inside} pulumi up -s demo --yes --skip-preview",
        *looks,
        f"{inside} pulumi preview --expect-no-changes",
    )
    listings = terminal.outputs("get nodes")
    assert [(ready_nodes(nodes), nodes.split()[-1]) for nodes in listings] == [
        (1, "eu-west-1"),
        (1, "eu-central-1"),
    ]
    assert terminal.outputs("get configmap") == ["primary", "standby"]
