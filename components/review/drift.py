"""Words what a preview with a refresh has found: a stack's cloud or machines differ from its config."""

from .preview import Preview
from .text import code, codes

_ROLLS = {
    "ControlPlaneRoll": "the control plane",
    "NodeRoll": "the node groups",
    "AddedGroupRoll": "an added group",
}


def drift(preview: Preview) -> list[str]:
    """Return a line of Markdown for each difference."""
    lines = [f"The preview failed: {code(message)}" for message in preview.messages("error")]
    for change in preview.changes():
        if machines := _ROLLS.get(change.type.rpartition(":")[2]):
            lines.append(f"The machines of {machines} differ from their config. `keelson status` lists them.")
        else:
            fields = f", for {codes(change.properties)}" if change.properties else ""
            lines.append(
                f"{code(change.name, 120)} ({code(change.type, 120)}) needs {code(change.action)}{fields}."
            )
    return lines
