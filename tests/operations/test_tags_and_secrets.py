"""What changes on a running cluster without a new machine: tags, and how Secrets are stored."""

from itertools import count

import pytest

from pulumi_keelson.operations import encryption
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.retagging import retag
from tests.operations.simulation import World
from tests.operations.updates import interrupted, up, workers

WEB = "nodes-web"


@pytest.fixture
def world(clock):
    made = World(clock)
    up(made, workers(3))
    return made


def test_tags_change_on_machines_and_root_volumes_and_others_tags_stay(world):
    retag(world.connection, {}, {WEB: {"team": "web", "cost": "1"}})
    for machine in world.of(WEB):
        machine.tags[""]["backup"] = "daily"
    retag(world.connection, {WEB: {"team": "web", "cost": "1"}}, {WEB: {"team": "shop"}, "master-0": {}})
    wanted = {"": {"team": "shop", "backup": "daily"}, "root": {"team": "shop"}}
    assert [machine.tags for machine in world.of(WEB)] == [wanted] * 3
    assert world.of("master-0")[0].tags == {}


def test_tags_go_in_batches_and_outlast_a_machine_that_vanishes(world):
    up(world, workers(150))
    doomed = world.of(WEB)[0].instance.id
    world.on_act = lambda: world.machines.pop(doomed, None)
    retag(world.connection, {}, {WEB: {"team": "web"}})
    assert all(machine.tags["root"] == {"team": "web"} for machine in world.of(WEB))
    assert world.aws.tag_calls == [200, 100] * 2


def test_tags_that_did_not_change_are_not_set_again(world):
    retag(world.connection, {WEB: {"team": "web"}}, {WEB: {"team": "web"}, "master-0": {}})
    assert world.aws.tag_calls == []


def encrypting(on):
    return workers(3) | {"security": {"encryptSecrets": on}}


def test_secrets_are_rewritten_once_for_each_change(world):
    world.server.secrets = {f"s{number}": 0 for number in range(250)}
    for on, rewrites in ((True, 0), (False, 1), (False, 1), (True, 2)):
        up(world, encrypting(on))
        assert set(world.server.secrets.values()) == {rewrites}
    assert "Secrets: 200 of 250 encrypted" in world.said


def test_an_interrupted_rewrite_goes_on_from_its_last_batch(world):
    for on, changes in zip([False, True] * 9, count(40, 70), strict=False):
        world.server.secrets = {f"s{number}": 0 for number in range(250)}
        if not interrupted(world, encrypting(on), changes):
            break
        up(world, encrypting(on))
        assert min(world.server.secrets.values()) == 1
        assert sum(world.server.secrets.values()) < 250 + encryption.BATCH
    assert changes > 200


def test_a_change_that_is_reverted_after_the_control_plane_took_it_rewrites_too(world):
    world.server.secrets = {"token": 0}
    encryption.note_setting(world.bucket, False)
    up(world, encrypting(True))
    assert world.server.secrets == {"token": 1}


def test_a_secret_that_is_refused_is_named(world):
    world.server.secrets = {"forbidden": 0}
    with pytest.raises(OperationFailed, match=r"could not be rewritten: .*secrets/forbidden"):
        up(world, encrypting(False))
