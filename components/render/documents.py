"""Serialises documents so that the text is the same on every run, and Go's parsers read the same values."""

import json
import re
from typing import TypeVar

import yaml

from ..protocol import machine_files

T = TypeVar("T")


class _Dumper(yaml.CSafeDumper):
    """Writes multi-line text as a YAML block, so that the files inside user data stay readable."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)
# Go reads these as a bool or a number where PyYAML sees text, so they must be quoted too.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^([yYnN]|[-+]?(0_*[xXoObB][\da-fA-F_]+|[\d_.]+([eE][-+]?\d+)?))$"),
    None,
)


def to_yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=120)


def ordered(document: T) -> T:
    """Return a copy with every map sorted, so that reordering a stack file's keys replaces no machine."""
    found: T = json.loads(json.dumps(document, sort_keys=True, default=str))
    return found


def pem_blocks(text: str) -> list[str]:
    """Split PEM text into its certificates. Debian's trust store reads only one from each file."""
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.DOTALL)
    return ["\n".join(line.strip() for line in block.splitlines()) + "\n" for block in blocks]


def files_in(user_data: str) -> dict[str, str]:
    """Return Keelson's files in the user data of any release. Other user data has none."""
    is_ours = user_data.startswith("#cloud-config")
    written = yaml.load(user_data, yaml.CSafeLoader).get("write_files", []) if is_ours else []
    return {file["path"]: file["content"] for file in written if file["path"] in machine_files.PATHS}
