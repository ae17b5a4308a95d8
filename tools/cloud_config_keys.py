"""Writes cloud_config.json: each top-level key of cloud-config, its types, and whether Debian acts on it.

Usage: python tools/cloud_config_keys.py ROOT
ROOT is a Debian 13 file system that has cloud-init, such as the sandbox's image.
"""

import json
import sys
from pathlib import Path
from typing import Any

import yaml
from output import write_table

SCHEMA = "usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-cloud-config-v1.json"
STAGES = ("cloud_init_modules", "cloud_config_modules", "cloud_final_modules")
TYPE_NAMES = {str: "string", bool: "boolean", int: "integer"}


def types_of(schema: dict[str, Any], definitions: dict[str, Any]) -> set[str]:
    if "$ref" in schema and "type" not in schema:
        return types_of(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "type" in schema:
        return {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    found = {TYPE_NAMES[type(choice)] for choice in schema.get("enum", [])}
    for inner in (*schema.get("oneOf", []), *schema.get("anyOf", []), *schema.get("allOf", [])):
        found |= types_of(inner, definitions)
    return found


def main(root: Path) -> None:
    schema = json.loads((root / SCHEMA).read_bytes())
    system = yaml.safe_load((root / "etc/cloud/cloud.cfg").read_bytes())
    running = {f"cc_{module.replace('-', '_')}" for stage in STAGES for module in system[stage]}
    definitions = schema["$defs"]
    keys: dict[str, dict[str, Any]] = {}
    for reference in schema["allOf"]:
        section = reference["$ref"].rpartition("/")[2]
        for key, shape in definitions[section]["properties"].items():
            entry = keys.setdefault(key, {"types": sorted(types_of(shape, definitions)), "runs": False})
            entry["runs"] |= section in running or not section.startswith("cc_")
    write_table("cloud_config", dict(sorted(keys.items())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
