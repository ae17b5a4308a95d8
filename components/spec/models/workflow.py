"""The settings that the GitHub workflows read."""

from typing import Annotated

from pydantic import BeforeValidator

from ..readers import values
from . import fields
from .effects import nothing, setting
from .fields import Settings

STACK_NAME = r"[A-Za-z0-9_.-]{1,100}"  # Pulumi's rule
_stack = values.matching(STACK_NAME, "a stack's name")
_environment = values.matching(r"[\w.-]{1,100}", "the name of a GitHub environment, such as keelson-prod")


class WorkflowSpec(Settings):
    after: Annotated[list[str], fields.or_empty(values.list_of(_stack, unique=True))] = setting(
        "Stacks that a merge must reach first, and that must then pass `keelson verify`.",
        nothing("Sets the order in which a merge reaches the stacks."),
        default=[],
    )
    environment: Annotated[str, BeforeValidator(_environment)] = setting(
        "The GitHub environment that holds this stack's role and reviewers.",
        nothing("Sets the role and the reviewers with which a merge is applied."),
        default="keelson-apply",
    )
