"""Builds a spec from the valid parts of a config, and turns pydantic's errors into plain messages."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..findings import Report, join, shown
from ..models.cluster import ClusterSpec
from ..readers import values
from ..readers.values import Location

# Used when a required setting is missing or invalid, so that the rest can still be checked.
_FALLBACKS = {"region": "us-east-1", "clusterName": "cluster", "kubernetesVersion": "1.34.0"}
_MISSING = {
    "region": "is required; set it with `pulumi config set aws:region eu-west-1`",
    "kubernetesVersion": "is required; set it with `pulumi config set kubernetesVersion 1.34.10`",
}


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _type_at(location: Location) -> Any:
    found: Any = ClusterSpec
    for step in location:
        # A step leads to a model's field, or else into a list's or a map's values.
        found = get_args(found)[-1] if get_args(found) else keys_of(found)[str(step)]
    return found


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _faults(error: ErrorDetails) -> list[tuple[Location, str]]:
    location, value, context = error["loc"], error["input"], error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return values.faults_of(context["error"], *location)
        case "extra_forbidden":
            message = values.unknown_key(str(location[-1]), keys_of(_type_at(location[:-1])))
        case "missing":
            message = _MISSING.get(str(location[-1]), "is required")
        case "literal_error":
            message = values.not_one_of(_choices(_type_at(location)), value)
        case "greater_than_equal":
            message = f"must be at least {context['ge']}, not {value}"
        case "less_than_equal":
            message = f"must be at most {context['le']}, not {value}"
        case _:
            message = f"can't be {shown(value)}: {error['msg']}"
    return [(location, message)]


def _path(location: Location) -> str:
    return "aws:region" if location == ("region",) else join("", *location)


def _smallest_part(config: dict[str, Any], location: Location) -> tuple[dict[str, Any], Location]:
    """Return the map from which to remove an invalid value, and its path. A list is removed whole."""
    holder, depth = config, 1
    while depth < len(location):
        inner = holder.get(str(location[depth - 1]))
        if not (isinstance(inner, dict) and location[depth] in inner):
            break
        holder, depth = inner, depth + 1
    return holder, location[:depth]


def parse(config: dict[str, Any], report: Report) -> ClusterSpec:
    """Return a spec, after reporting each invalid value and removing it from `config`.

    The spec is what the stack asked for only if the report has no errors.
    """
    while True:
        try:
            # Python's names for the fields would give a value a second path.
            return ClusterSpec.model_validate(config, by_name=False)
        except ValidationError as refusal:
            faults = [fault for error in refusal.errors(include_url=False) for fault in _faults(error)]
        for location, message in faults:
            report.error(_path(location), message)
        for holder, place in [_smallest_part(config, location) for location, _ in faults]:
            report.mark_unread(_path(place))
            holder.pop(str(place[-1]), None)
        config = _FALLBACKS | config
