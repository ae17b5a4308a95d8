"""While a zone is impaired, EC2 describes instances only by the ids of the other zones."""

import pytest

from pulumi_keelson.operations import engine, providers
from pulumi_keelson.operations.errors import ZoneUnseen
from pulumi_keelson.operations.fleet import Fleet
from pulumi_keelson.protocol import layout
from tests.render.specs import NAMES, REGION
from tests.sandbox.aws_rig import serving, tagged


@pytest.fixture
def fleet():
    """A master in zone a, and a worker in the impaired zone b."""
    with serving() as aws:
        for group, role, zone, cidr in (("master-0", "master", "a", 0), ("nodes-web", "worker", "b", 1)):
            tags = NAMES.tags | {layout.GROUP_TAG: group, layout.ROLE_TAG: role, layout.REVISION_TAG: "r"}
            aws.group(
                NAMES.of(group),
                aws.machine(TagSpecifications=tagged("instance", **tags)),
                VPCZoneIdentifier=aws.subnet(f"10.0.{cidr}.0/24", zone),
                Tags=[{"Key": layout.CLUSTER_TAG, "Value": NAMES.cluster, "PropagateAtLaunch": False}],
            )
        aws.settle()
        aws.account.set_impaired(f"{REGION}b", True)
        yield Fleet(aws, NAMES, print)


def test_machines_in_other_zones_are_still_seen(fleet):
    assert [machine.group for machine in fleet.control_plane()] == ["master-0"]
    assert len(fleet.state("master-0").machines) == 1


def test_a_machine_that_is_out_of_sight_is_not_taken_for_gone(fleet):
    for look in (fleet.machines, lambda: fleet.state("nodes-web")):
        with pytest.raises(ZoneUnseen, match="machines in eu-west-1b"):
            look()


def test_a_look_that_changes_nothing_shows_the_rest(fleet):
    unseen = fleet.leave_out_unseen_zones()
    assert [machine.group for machine in fleet.machines()] == ["master-0"]
    assert unseen == {"eu-west-1b"}


def test_a_preview_goes_on_with_a_warning(fleet, monkeypatch):
    warnings = []
    monkeypatch.setattr(engine, "warn", warnings.append)
    provider = providers.AddedGroupRollProvider()
    provider.is_behind = lambda properties: bool(fleet.machines())
    assert provider.diff("", {}, {}).changes is False
    assert "eu-west-1b" in warnings[0]
    assert provider.diff("", {"groups": {}}, {"groups": {}, "changed": True}).changes is not False
