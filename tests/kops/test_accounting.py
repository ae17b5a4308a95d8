"""No field is lost unnoticed, and no value crashes the import."""

from contextlib import suppress
from copy import deepcopy
from functools import cache, reduce
from operator import getitem

from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.spec.findings import ConfigError, join
from pulumi_keelson.spec.loading.load import load_config
from tests.kops.support import documents, run

PRODUCTION = documents("production")
QUICK = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def places(value, location=()):
    yield location, value
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*location, step))


PLACES = [(location, value) for location, value in places(PRODUCTION) if location]


def with_value(location, value):
    changed = deepcopy(PRODUCTION)
    reduce(getitem, location[:-1], changed)[location[-1]] = value
    return changed


def is_listed(location, result, manifests=PRODUCTION):
    """Whether a note names this field, or one that holds it."""
    document = manifests[location[0]]
    start = "" if document["kind"] == "Cluster" else join("", document["kind"], document["metadata"]["name"])
    paths = {join(start, *location[1:depth]) for depth in range(1, len(location) + 1)}
    return any(note.path in paths for note in result.notes if note.kind != "Check before you deploy")


def test_an_unknown_field_is_carried_or_listed_wherever_it_is():
    maps = [location for location, value in PLACES if isinstance(value, dict)]
    changed = deepcopy(PRODUCTION)
    for number, location in enumerate(maps):
        reduce(getitem, location, changed)[f"novel{number}x"] = "true"
    result = run(changed)
    for number, location in enumerate(maps):
        name = f"novel{number}x"
        assert name in result.stack_file() or is_listed((*location, name), result), location


@cache
def unchanged():
    return run(PRODUCTION).config


def another(value):
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) else f"{value}0"


@QUICK
@given(st.sampled_from([place for place in PLACES if not isinstance(place[1], dict | list)]))
def test_a_changed_value_changes_the_stack_or_is_listed(place):
    location, value = place
    changed = with_value(location, another(value))
    with suppress(ConfigError):
        after = run(changed)
        assert after.config != unchanged() or is_listed(location, after, changed)


@QUICK
@given(
    st.sampled_from(PLACES), st.sampled_from([None, "", "x", -1, 0, True, [], {}, [None], [[]], {"a": {}}])
)
def test_any_value_gives_a_valid_stack_or_a_refusal(place, value):
    try:
        result = run(with_value(place[0], value))
    except ConfigError as refusal:
        assert all(error.message for error in refusal.errors)
    else:
        assert load_config(result.config, "any").spec.masters.count in (1, 3, 5)
