"""The resources of rotation, recovery, versioning and monitoring, under Pulumi's mocks."""

import json

from pulumi_keelson.protocol import layout
from tests.program.rig import build

ROTATED = {"authorities": 2, "serviceAccountKey": 1, "secretsKey": 3}


def names(program):
    return {resource.urn for resource in program.resources if "DeletionGuard" not in resource.urn}


def test_a_first_rotation_deletes_nothing_and_changes_no_machine():
    before, after = build(deletionProtection=True), build(deletionProtection=True, rotation=ROTATED)
    assert names(before) < names(after)
    assert {name: one.user_data for name, one in before.machines.items()} == {
        name: one.user_data for name, one in after.machines.items()
    }
    first, later = (json.loads(one.objects[layout.CLUSTER_CONFIG]) for one in (before, after))
    assert later == first | {"rotation": ROTATED}


def test_the_next_rotation_drops_nothing_that_is_protected_and_no_key_that_a_backup_needs():
    before = build(deletionProtection=True, rotation=ROTATED)
    after = build(deletionProtection=True, rotation={kind: count + 1 for kind, count in ROTATED.items()})
    dropped = [resource for resource in before.resources if resource.urn in names(before) - names(after)]
    assert dropped and not any(resource.request.protect for resource in dropped)
    kept = [resource["key"] for resource in dropped if resource.request.retainOnDelete]
    assert kept == [layout.generation_of(layout.SECRETS_KEY, 3)]
