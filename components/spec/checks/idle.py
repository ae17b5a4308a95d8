"""Warns of the settings of a section that is switched off."""

from pydantic import BaseModel

from ..findings import Report


def warn_idle(
    path: str,
    settings: BaseModel,
    why: str,
    switch: str,
    report: Report,
    among: type[BaseModel] | None = None,
) -> None:
    """Warns of each setting, of all or of those that `among` has, that the stack sets, but for the switch."""
    if not settings.model_fields_set:
        return
    for name, field in (among or type(settings)).model_fields.items():
        if name in settings.model_fields_set and f"{path}.{field.alias}" != switch:
            report.warn(f"{path}.{field.alias}", f"has no effect while {why}", [switch])
