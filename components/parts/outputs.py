"""Hands resources the outputs that a program put in a spec, where the spec holds their placeholders."""

from collections.abc import Callable
from typing import Any, TypeVar

import pulumi

from ..spec.readers.deferred import filled_in, outputs_in

T = TypeVar("T")
U = TypeVar("U")


def when_known(value: T, use: Callable[[T], U]) -> U | pulumi.Output[U]:
    """Call `use` with the value as soon as the outputs in it are known: at once, if it holds none."""
    if not (outputs := outputs_in(value)):
        return use(value)
    return pulumi.Output.all(**outputs).apply(lambda known: use(filled_in(value, known)))


def checked_by(guard: pulumi.Resource | None, value: pulumi.Output[str]) -> pulumi.Output[str]:
    """Return the value, held back until the guard has agreed. A preview knows it even if the guard is new."""
    return pulumi.Output.all(guard.urn, value).apply(lambda got: str(got[1])) if guard else value


def as_input(value: Any) -> Any:
    """Return the value with an output for each text that holds one. The rest stays known in a preview."""
    if not outputs_in(value):
        return value
    if isinstance(value, dict):
        return {key: as_input(item) for key, item in value.items()}
    return [as_input(item) for item in value] if isinstance(value, list) else when_known(value, str)
