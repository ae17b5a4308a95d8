"""Writes a Pulumi program with no logic, which declares just what a stack's exported state holds.

It uses the SDKs' own classes, as a person's program would. Its dynamic resources only compare their inputs.
"""

import inspect
import json
from importlib import import_module
from typing import Any

from .events import DYNAMIC
from .figures import Unmeasured

SIGNATURE = "4dabf18193072939515e22adb298388d"
SECRET, ASSET = "1b47061264138c4ac30d75fd1eb44270", "c44067f5952c0a294b673a41bacd8c17"
PROVIDERS = "pulumi:providers:"
PREAMBLE = """
import pulumi
import pulumi.dynamic


class Idle(pulumi.dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def diff(self, _id, olds, news):
        return pulumi.dynamic.DiffResult(changes={**olds, "__provider": ""} != {**news, "__provider": ""})
"""

Resource = dict[str, Any]


def source(resources: list[Resource]) -> str:
    """Return the program's text. It relies on the state listing each resource after its dependencies."""
    variables: dict[str, str] = {}
    lines, closing, needs = [PREAMBLE], [], direct_needs(resources)
    for resource in resources:
        kind, name = resource["type"], resource["urn"].rpartition("::")[2]
        if kind == "pulumi:pulumi:Stack":
            outputs = resource.get("outputs", {})
            closing += [f"pulumi.export({key!r}, {_literal(value)})" for key, value in outputs.items()]
        elif not (kind.startswith(PROVIDERS) and name.startswith("default")):
            variable = f"r{len(variables)}"
            options = _options(resource, needs[resource["urn"]], variables)
            lines += _declaration(variable, name, resource, options)
            variables[resource["urn"]] = variable
            if not resource["custom"]:
                closing.append(f"{variable}.register_outputs({_literal(resource.get('outputs', {}))})")
    return "\n".join([*lines, *closing, ""])


def direct_needs(resources: list[Resource]) -> dict[str, list[str]]:
    """Return each resource's dependencies without the implied ones, which cost time and nobody would list."""
    behind: dict[str, set[str]] = {}
    direct = {}
    for resource in resources:
        listed = resource.get("dependencies") or []
        implied = {urn for needed in listed for urn in behind.get(needed, ())}
        behind[resource["urn"]] = implied | set(listed)
        direct[resource["urn"]] = [urn for urn in listed if urn not in implied]
    return direct


def _declaration(variable: str, name: str, resource: Resource, options: str) -> list[str]:
    kind = resource["type"]
    inputs = {key: value for key, value in resource.get("inputs", {}).items() if not key.startswith("__")}
    if not resource["custom"]:
        return [f"{variable} = pulumi.ComponentResource({kind!r}, {name!r}, {_literal(inputs)}, {options})"]
    if kind.startswith(DYNAMIC):
        module, _, title = kind.removeprefix(f"{DYNAMIC}/").partition(":")
        return [
            f"class {variable}_type(pulumi.dynamic.Resource, module={module!r}, name={title!r}): pass",
            f"{variable} = {variable}_type(Idle(), {name!r}, {_literal(inputs)}, {options})",
        ]
    module, title = _class_of(kind)
    if resource.get("external"):
        call = f"get({name!r}, {resource['id']!r}, opts={options})"
        return [f"import {module}", f"{variable} = {module}.{title}.{call}"]
    if kind.startswith(PROVIDERS):  # the state holds a provider's switches as text
        inputs |= {key: value == "true" for key, value in inputs.items() if value in ("true", "false")}
    parameters = inspect.signature(getattr(import_module(module), title)._internal_init).parameters
    spellings = {parameter.replace("_", "").lower(): parameter for parameter in parameters}
    # The state also has what the provider added, for which the class has no argument.
    given = {spellings[key.lower()]: value for key, value in inputs.items() if key.lower() in spellings}
    arguments = "".join(f"{key}={_literal(value)}, " for key, value in given.items())
    return [f"import {module}", f"{variable} = {module}.{title}({name!r}, {arguments}opts={options})"]


def _class_of(kind: str) -> tuple[str, str]:
    """Return the SDK's module and class for a type: pulumi_aws.ec2 and Vpc for aws:ec2/vpc:Vpc."""
    if kind.startswith(PROVIDERS):
        return f"pulumi_{kind.removeprefix(PROVIDERS)}", "Provider"
    package, path, title = kind.split(":")
    group, _, rest = path.partition("/")
    if package == "kubernetes":
        return f"pulumi_kubernetes.{group.partition('.')[0]}.{rest}", title
    return f"pulumi_{package}" + ("" if group == "index" else f".{group}"), title


def _options(resource: Resource, needs: list[str], variables: dict[str, str]) -> str:
    related = {
        "parent": resource.get("parent"),
        "provider": resource.get("provider", "").rpartition("::")[0],
        "deleted_with": resource.get("deletedWith"),
    }
    options = {option: variables[urn] for option, urn in related.items() if urn in variables}
    needed = [variables[urn] for urn in needs if urn in variables]
    options["depends_on"] = f"[{', '.join(needed)}]"
    options["protect"] = repr(resource.get("protect", False))
    options["retain_on_delete"] = repr(resource.get("retainOnDelete", False))
    return f"pulumi.ResourceOptions({', '.join(f'{option}={value}' for option, value in options.items())})"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, dict):
        return repr(value)
    if SIGNATURE not in value:
        pairs = [f"{key!r}: {_literal(item)}" for key, item in value.items() if key != "__defaults"]
        return "{" + ", ".join(pairs) + "}"
    if value[SIGNATURE] == SECRET:
        return f"pulumi.Output.secret({_literal(json.loads(value['plaintext']))})"
    if value[SIGNATURE] == ASSET and "text" in value:
        return f"pulumi.StringAsset({value['text']!r})"
    raise Unmeasured(f"The state has a kind of value that the floor can't declare: {sorted(value)}")
