"""Writes systemd units, for user data and for the services that the agent installs."""

from collections.abc import Mapping
from pathlib import Path


def unit_file(sections: Mapping[str, Mapping[str, str | list[str]]]) -> str:
    lines = []
    for section, settings in sections.items():
        lines.append(f"[{section}]")
        for key, values in settings.items():
            lines += [f"{key}={value}" for value in ([values] if isinstance(values, str) else values)]
    return "\n".join(lines) + "\n"


def command_line(*words: str | Path) -> str:
    """Quote a command for ExecStart, so that systemd expands nothing in it."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"})
    return " ".join(f'"{str(word).translate(escapes)}"' for word in words)


def environment(variables: Mapping[str, str]) -> list[str]:
    """Return the values of a unit's Environment lines."""
    return [command_line(f"{name}={value}") for name, value in variables.items()]
