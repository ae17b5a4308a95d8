"""What `keelson status` says of a cluster, and whether it fails."""

import json
from datetime import UTC, datetime, timedelta

import click
import pytest

from pulumi_keelson.cli.status import status
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.status import Status, StepFailure
from pulumi_keelson.render.kubeconfig import ENDPOINT_RECORD
from tests.operations.simulation import World
from tests.operations.updates import up, workers


@pytest.fixture
def world(clock):
    made = World(clock)
    up(made, workers(size=1) | {"masters": {"count": 3}})
    Bucket(made.bucket.client, "backups").write(f"{layout.BACKUPS}a.db", "")
    return made


def reporting(group, **fields):
    def fault(world):
        agents, real = world.connection.agents, world.connection.agents.status
        agents.status = lambda machine: Status(**fields) if machine.group == group else real(machine)

    return fault


def old_backup(world):
    world.bucket.client.modified["backups", f"{layout.BACKUPS}a.db"] -= timedelta(minutes=91)


def no_backup_yet(world):
    Bucket(world.bucket.client, "backups").delete(f"{layout.BACKUPS}a.db")
    world.bucket.client.modified["bucket", layout.etcd_record("main")] -= timedelta(minutes=91)


def in_days(days):
    return (datetime.now(UTC) + timedelta(days)).isoformat()


def rotation_stopped(world):
    world.bucket.write(
        layout.CLUSTER_CONFIG, world.bucket.read(layout.CLUSTER_CONFIG) | {"rotation": {"secretsKey": 1}}
    )


def no_quorum(world):
    for name in ("master-0", "master-1"):
        world.of(name)[0].runs.clear()


def silent_agents(world):
    world.connection.agents.inspect = lambda machines: {}


@pytest.mark.parametrize(
    ("fault", "said", "code"),
    [
        (lambda world: None, "leader", 0),
        (reporting("nodes-web", phase="booting", step="download"), "booting, at 'download'", 0),
        (reporting("nodes-web", phase="leaving"), "leaving", 0),
        (reporting("nodes-web", step="a", failure=StepFailure("no mirror", [], False)), "no mirror", 1),
        (reporting("master-0", phase="halted"), "halted", 1),
        (reporting("master-0", phase="ready", problems={"back up etcd": "denied"}), "cannot back up etcd", 1),
        (old_backup, "A backup is overdue", 1),
        (no_backup_yet, "A backup is overdue", 1),
        (reporting("nodes-web", phase="ready", expires=in_days(31)), "nodes-web", 0),
        (reporting("nodes-web", phase="ready", expires=in_days(29)), "A certificate expires", 1),
        (
            lambda world: world.bucket.write(ENDPOINT_RECORD, {"loginExpires": in_days(29)}),
            "`kubeconfig` output",
            1,
        ),
        (rotation_stopped, "A rotation of keys has not ended", 1),
        (no_quorum, "down, or without a quorum", 1),
        (lambda world: world.of("master-0")[0].runs.remove("api"), "its API server is not ready", 1),
        (silent_agents, "its agent doesn't answer", 1),
        (lambda world: world.of("nodes-web")[0].node["status"].clear(), "its Node is NotReady", 1),
        (lambda world: setattr(world.of("nodes-web")[0], "node", None), "its Node is missing", 1),
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_status_names_what_is_wrong_and_then_fails(world, capsys, fault, said, code, as_json):
    fault(world)
    try:
        with click.Context(status):
            status.callback.__wrapped__(None, world.connection, as_json)
        found = 0
    except SystemExit as end:
        found = end.code
    printed = capsys.readouterr().out
    assert (found, said in printed) == (code, True)
    assert not as_json or json.loads(printed)["healthy"] == (code == 0)
