"""Changes every setting, and holds its declared effect against what the rolls, the Guard and the diff do."""

import json
from copy import deepcopy
from functools import cache

import pytest
from pydantic import Field, create_model

from pulumi_keelson.render.limits import user_data_sizes
from pulumi_keelson.render.revision import launch_settings, machine_settings, offline_revision
from pulumi_keelson.render.user_data import user_data
from pulumi_keelson.review.effects import effect_of
from pulumi_keelson.review.rolls import rolls
from pulumi_keelson.review.settings import changes_between
from pulumi_keelson.spec.catalogue import reaches, setting_at, settings_of
from pulumi_keelson.spec.changes import facts, refusals
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.models.cluster import ClusterSpec
from pulumi_keelson.spec.models.effects import Action, Scope, replaces, setting
from pulumi_keelson.spec.models.machines import MastersSpec
from pulumi_keelson.spec.topology import groups
from tests.render.specs import NAMES, group_of
from tests.spec import sample_changes as samples

SETTINGS = settings_of(ClusterSpec)
DIFF_KINDS = {Action.NOTHING: "later", Action.IN_PLACE: "inPlace"}


def spec_with(settings):
    return _loaded(json.dumps(config_with(settings)))


@cache
def _loaded(config):
    return load_config(json.loads(config), "shop").spec


def config_with(settings):
    """Return the base stack's config with these pairs of path and value. A value of None is left out."""
    config = {}
    for path, value in [*samples.BASE.items(), *settings]:
        *sections, key = path.split(".")
        holder = config
        for name in sections:
            holder = holder.setdefault(name, {})
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = deepcopy(value)
    if "certificate" in config["api"]:
        config["apiCertificateKey"] = {"secure": "v1:key"}
    return config


def sides(declared, change):
    path = samples.concrete(declared)
    return [spec_with([*change.given.items(), (path, value)]) for value in (change.old, change.new)]


_described = {}


def described(spec):
    """Return each group's revision, and what a preview shows of it."""
    key = spec.model_dump_json()
    if key not in _described:
        _described[key] = {
            group.name: (
                offline_revision(spec, group, NAMES),
                machine_settings(spec, group, NAMES),
            )
            for group in groups(spec)
        }
    return _described[key]


def declared_groups(declared, effect, spec):
    if effect.action is not Action.REPLACE:
        return set()
    if effect.scope is Scope.USERS:
        return {"master-0"}
    if effect.scope is Scope.SECTION:
        path = samples.concrete(declared)
        found = {group.name for group in groups(spec) if path.startswith(f"{group.path}.")}
        assert found, "it is in no group's section, so it must name its scope"
        return found
    return {group.name for group in groups(spec) if reaches(effect.scope, group)}


def cases():
    for declared in SETTINGS:
        yield declared, declared.effect, None
        if declared.effect.but:
            change = samples.listed_change(samples.EXCEPTIONS, declared.path)
            assert change or declared.steps[-1] in samples.EXCEPTIONS_NEEDING_MORE, declared.path
            if change:
                yield declared, declared.effect.but, change


@pytest.mark.parametrize(
    ("declared", "effect", "change"),
    [pytest.param(*case, id=case[0].path + (" exception" if case[2] else "")) for case in cases()],
)
def test_a_change_has_its_declared_effect(declared, effect, change):
    old, new = sides(declared, change or samples.usual_change(declared))
    changes = [
        found for found in changes_between(old, new) if setting_at(found.steps).path.startswith(declared.path)
    ]
    assert changes, "the sample changes nothing"

    stored = json.loads(json.dumps(facts(old)))
    refused = {finding.path for finding in refusals(stored, facts(new))}
    if effect.action is Action.REFUSE:
        (path,) = refused
        assert samples.concrete(declared).startswith(path)
        return
    assert not refused

    before, after = described(old), described(new)
    staying = before.keys() & after.keys()
    rolled, shown = ({name for name in staying if before[name][part] != after[name][part]} for part in (0, 1))
    assert rolled == shown == declared_groups(declared, effect, new) & staying
    assert (before.keys() != after.keys()) == declared.effect.adds_machines
    if effect.action in DIFF_KINDS:
        assert effect_of(changes[0]).kind == (
            "machines" if effect.adds_machines else DIFF_KINDS[effect.action]
        )


@pytest.mark.parametrize(
    "declared",
    [one for one in SETTINGS if one.effect.action is Action.REPLACE and one.path != "updates.inPlace"],
    ids=lambda one: one.path,
)
def test_in_place_a_change_takes_what_it_declares(declared):
    change = samples.listed_change(samples.IN_PLACE, declared.path) or samples.usual_change(declared)
    old, new = sides(declared, change._replace(given=change.given | {"updates.inPlace": True}))
    found = rolls(old, new, list(changes_between(old, new)))
    assert {getattr(roll, "effect", None) for roll in found} <= {declared.effect.least}
    staying = {group.name for group in groups(old)}
    reached = declared_groups(declared, declared.effect, new) & staying
    assert {name for roll in found for name in roll.machines} == reached


def test_a_field_must_declare_its_effect():
    model = create_model("Careless", __base__=MastersSpec, novelty=(bool, Field(default=False)))
    with pytest.raises(TypeError, match=r"Careless\.novelty has no effect"):
        settings_of(model)


def test_a_new_launch_setting_replaces_only_the_machines_that_set_it():
    field = (bool, setting("A setting of a later release.", replaces(at_launch=True), default=True))
    model = create_model("Later", __base__=MastersSpec, novelty=field)

    def launched(masters):
        spec = spec_with([]).model_copy(update={"masters": masters})
        return launch_settings(spec, group_of(spec, "master-0"))

    assert launched(model()) == launched(model(novelty=True)) == launched(MastersSpec())
    assert launched(model(novelty=False)) == launched(MastersSpec()) | {"novelty": False}


def test_no_two_launch_settings_are_hashed_under_one_key():
    launch = [declared for declared in SETTINGS if declared.effect.at_launch]
    own = {declared.steps[2] for declared in launch if declared.steps[0] == "nodeGroups"}
    shared = [declared.steps[-1] for declared in launch if declared.effect.scope is not Scope.SECTION]
    assert len(own | set(shared)) == len(own) + len(shared)


@pytest.mark.parametrize(
    "declared", [one for one in SETTINGS if one.steps[:2] == ("nodeGroups", "NAME")], ids=lambda one: one.path
)
def test_groups_share_a_measurement_only_if_their_user_data_is_as_long(declared):
    old, new = sides(declared, samples.usual_change(declared))
    spec = new.model_copy(
        update={"node_groups": {"one": old.node_groups["web"], "two": new.node_groups["web"]}}
    )
    size = len(user_data(spec, group_of(spec, "nodes-two"), NAMES).encode())
    assert user_data_sizes(spec)["nodeGroups.two"] == size


def test_launch_settings_are_hashed_as_version_1_hashed_them():
    web = {"otherMachineTypes": ["m6a.large", "m5.large"], "zones": [samples.B], "generation": 2}
    web |= {"spot": {"enabled": True, "maxPrice": "0.05"}, "rootVolumeIops": 4000}
    other = {"zones": [samples.B, samples.A], "spot": {"onDemandBase": 1}}
    spec = spec_with([("nodeGroups", {"web": web, "other": other}), ("access.sshKeyName", "ops")])
    plain = {"machineType": "m6i.large", "rootVolumeSize": 64, "rootVolumeType": "gp3", "sshKeyName": "ops"}
    assert launch_settings(spec, group_of(spec, "nodes-other")) == plain
    assert launch_settings(spec, group_of(spec, "nodes-web")) == plain | {
        "generation": 2,
        "otherMachineTypes": ["m5.large", "m6a.large"],
        "rootVolumeIops": 4000,
        "spot": {"enabled": True, "onDemandBase": 0, "onDemandPercent": 0},
        "zones": [samples.B],
    }


def test_a_fact_that_an_earlier_release_did_not_store_is_no_reason_to_refuse():
    wanted = facts(spec_with([]))
    stored = {path: value for path, value in wanted.items() if path != "network.clusterDomain"}
    assert refusals(stored | {"network.retired": 1}, wanted) == []
