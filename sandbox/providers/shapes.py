"""Joins a Terraform schema with Pulumi's names for its fields."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import protocol
from .sdk import Property

UNNAMED = Property(is_list=True, properties={})


@dataclass(frozen=True)
class Shape:
    kind: str  # string, number, bool, dynamic, list, set, map or object
    element: "Shape | None" = None
    fields: dict[str, "Field"] = field(default_factory=dict)
    single: bool = False  # a list of at most one, which Pulumi shows as that one

    @property
    def item(self) -> "Shape":
        assert self.element
        return self.element


@dataclass(frozen=True)
class Field:
    shape: Shape
    name: str | None  # Pulumi's, if the SDK has the field
    settable: bool = True
    computed: bool = False
    sensitive: bool = False
    block: bool = False


def of_block(block: Any, properties: dict[str, Property], renamed: Mapping[str, str] = {}) -> Shape:
    names = pulumi_names([part.name for part in (*block.attributes, *block.blocks)], list(properties))
    names |= renamed
    fields = {}
    for attribute in block.attributes:
        name = names.get(attribute.name)
        fields[attribute.name] = Field(
            _of_type(json.loads(attribute.type), properties[name] if name else UNNAMED),
            name,
            settable=attribute.required or attribute.optional,
            computed=attribute.computed,
            sensitive=attribute.sensitive,
        )
    for nested in block.blocks:
        name = names.get(nested.name)
        known = properties[name] if name else UNNAMED
        shape = of_block(nested.block, known["properties"])
        if kind := protocol.NESTINGS.get(nested.nesting):
            shape = Shape(kind, shape, single=not known["is_list"])
        fields[nested.name] = Field(shape, name, block=True)
    return Shape("object", fields=fields)


def _of_type(described: Any, known: Property) -> Shape:
    match described:
        case ["object", dict() as members, *_]:
            properties = known["properties"]
            names = pulumi_names(list(members), list(properties))
            fields = {
                key: Field(_of_type(member, properties.get(names.get(key, ""), UNNAMED)), names.get(key))
                for key, member in members.items()
            }
            return Shape("object", fields=fields)
        case [kind, element]:
            return Shape(kind, _of_type(element, known), single=not known["is_list"])
    return Shape(described)


def pulumi_names(terraform_names: list[str], candidates: list[str]) -> dict[str, str]:
    """Match Terraform's names to Pulumi's, which are in camel case and, for lists, in the plural."""
    unclaimed = {candidate.replace("_", "").lower(): candidate for candidate in candidates}
    names: dict[str, str] = {}
    for singular, plural in (("", ""), ("", "s"), ("", "es"), ("y", "ies"), ("s", "")):
        for name in terraform_names:
            spelling = name.replace("_", "").removesuffix(singular) + plural
            if name not in names and spelling in unclaimed:
                names[name] = unclaimed.pop(spelling)
    return names


def of_settings(block: Any) -> Shape:
    """Return the shape of a provider's own settings. The SDK has no class for them, so names are derived."""
    return of_block(block, _in_camel_case(block))


def _in_camel_case(block: Any) -> dict[str, Property]:
    def camel(name: str) -> str:
        first, *rest = name.split("_")
        return first + "".join(word.title() for word in rest)

    return {camel(attribute.name): UNNAMED for attribute in block.attributes} | {
        camel(nested.name): Property(is_list=False, properties=_in_camel_case(nested.block))
        for nested in block.blocks
    }
