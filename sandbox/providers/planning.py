"""Does the part of planning that Terraform does itself, before and after it asks the provider."""

import json
from typing import Any

from .shapes import Shape
from .values import UNKNOWN, at, differs_at


def propose(prior: Any, config: Any, shape: Shape) -> Any:
    """Return the configuration, with prior values for the attributes that the provider computes."""
    if prior is None or config is None or config is UNKNOWN:
        return config
    match shape.kind:
        case "list":
            return [propose(at(prior, [index]), item, shape.item) for index, item in enumerate(config)]
        case "map":
            return {key: propose(prior.get(key), item, shape.item) for key, item in config.items()}
        case "set":
            return [_matching(prior, item, shape.item) for item in config]
        case "object":
            return {
                key: prior[key]
                if field.computed and config[key] is None
                else propose(prior[key], config[key], field.shape)
                for key, field in shape.fields.items()
            }
    return config


def _matching(candidates: list[Any], config: Any, shape: Shape) -> Any:
    """Find a set member's prior value. Sets have no order, so it is the one that `config` wouldn't change."""
    proposals = ((prior, propose(prior, config, shape)) for prior in candidates)
    return next((proposal for prior, proposal in proposals if same(prior, proposal, shape)), config)


def same(first: Any, second: Any, shape: Shape) -> bool:
    return bool(_canonical(first, shape) == _canonical(second, shape))


def _canonical(value: Any, shape: Shape) -> Any:
    """Normalise a value for comparison: providers keep neither a set's order nor empty apart from absent."""
    if value is UNKNOWN:
        return value
    if value in (None, "", [], {}):
        return None
    match shape.kind:
        case "object":
            return {key: _canonical(value[key], field.shape) for key, field in shape.fields.items()}
        case "map":
            return {key: _canonical(item, shape.item) for key, item in value.items()}
        case "list":
            return [_canonical(item, shape.item) for item in value]
        case "set":
            return sorted(
                json.dumps(_canonical(item, shape.item), sort_keys=True, default=str) for item in value
            )
    return value


def changed(prior: Any, planned: Any, shape: Shape) -> list[str]:
    return [key for key, field in shape.fields.items() if not same(prior[key], planned[key], field.shape)]


def replacing(prior: Any, planned: Any, paths: list[list[Any]]) -> set[str]:
    """Return the attributes that force a replacement: those of the provider's `paths` that really change."""
    return {path[0] for path in paths if differs_at(prior, planned, path)}
