"""Warns of settings that have no effect because their section is switched off."""

from pydantic import BaseModel

from ..findings import Report


def warn_unused(
    path: str,
    settings: BaseModel,
    why: str,
    switch: str,
    report: Report,
    among: type[BaseModel] | None = None,
) -> None:
    """Warn that each setting which the stack sets in this section has no effect, and say `why`.

    `switch` is the path of the setting that turns the section off. `among` limits this to one model's fields.
    """
    if not settings.model_fields_set:
        return
    for name, field in (among or type(settings)).model_fields.items():
        if name in settings.model_fields_set and f"{path}.{field.alias}" != switch:
            report.warn(f"{path}.{field.alias}", f"has no effect while {why}", [switch])
