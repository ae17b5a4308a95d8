"""Runs a Pulumi project against mocks of the engine and of AWS, and returns what it registered.

The same code runs a release when it is recorded, so it imports nothing of Keelson's.
"""

import asyncio
import contextvars
import json
import runpy
import warnings
import zlib
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

import pulumi
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import config, mocks, rpc, settings, stack
from pulumi.runtime.proto import resource_pb2

ACCOUNT = "123456789012"
SECRET = {rpc._special_sig_key: rpc._special_secret_sig}
ROOT_TYPE = "pulumi:pulumi:Stack"
# The issuer's documents need a public key that parses and is the same in every run. Nothing is signed.
PUBLIC_KEY = (
    rsa.RSAPublicNumbers(65537, 2**2047 + 1)
    .public_key()
    .public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    .decode()
)


@dataclass(frozen=True)
class Stack:
    project: Path
    file: Path

    @property
    def name(self):
        return self.file.stem.removeprefix("Pulumi.")

    def __str__(self):
        return f"{self.project.name}-{self.name}"


def stacks_in(projects):
    return [
        Stack(project, file)
        for project in sorted(projects.iterdir())
        for file in sorted(project.rglob("Pulumi.*.yaml"))
    ]


@dataclass
class Run:
    resources: dict  # each request by its address: the URN without the stack and project
    outputs: dict


def is_secret(value):
    return isinstance(value, dict) and value.items() >= SECRET.items()


def revealed(value):
    if is_secret(value):
        return revealed(value["value"])
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value


def inputs_of(request):
    return MessageToDict(request.object)


def address_of(urn):
    return urn.split("::", 2)[2]


def type_of(address):
    return address.partition("::")[0].rpartition("$")[2]


def name_of(address):
    return address.partition("::")[2]


def _child(parent, type_, name):
    """The address of a resource with that parent. The stack is no part of it."""
    types = parent.partition("::")[0]
    return f"{type_}::{name}" if types in ("", ROOT_TYPE) else f"{types}${type_}::{name}"


def _identifier(address):
    return f"{type_of(address).rpartition(':')[2]}/{name_of(address)}"


def _computed(address, inputs):
    """What the provider adds to the inputs. It follows from the address, so every run gets the same."""
    name, number = name_of(address), zlib.crc32(address.encode()) % 2**16
    challenge = {"resourceRecordName": "_proof.example.com.", "resourceRecordValue": "_proof.acm.aws."}
    return {"arn": f"arn:{_identifier(address)}"} | {
        "NetworkInterface": {"privateIp": str(IPv4Address("10.0.0.0") + number)},
        "Eip": {"publicIp": str(IPv4Address("198.18.0.0") + number)},
        "LoadBalancer": {"dnsName": f"{name}.elb.example.com", "zoneId": "ZBALANCER"},
        "LaunchTemplate": {"latestVersion": 1},
        "Role": {"uniqueId": f"AROA{number}"},
        "Record": {"fqdn": inputs.get("name")},
        "Certificate": {"domainValidationOptions": [challenge]},
        "PrivateKey": {"privateKeyPem": f"key of {name}", "publicKeyPem": PUBLIC_KEY},
        "SelfSignedCert": {"certPem": f"certificate of {name}"},
        "LocallySignedCert": {"certPem": f"certificate of {name}"},
        "CertRequest": {"certRequestPem": f"request of {name}"},
    }.get(type_of(address).rpartition(":")[2], {})


class _Account(mocks.Mocks):
    def __init__(self):
        self.regions = {}  # of the program's own providers, by id

    def call(self, args):
        region = self.regions.get(args.provider.rpartition("::")[2]) or config.get_config("aws:region")
        return {
            "getVpc": {"id": args.args.get("id"), "cidrBlock": "10.0.0.0/16", "enableDnsSupport": True},
            "getSubnet": {"id": args.args.get("id"), "cidrBlock": "10.0.0.0/20"},
            "getInternetGateway": {"internetGatewayId": "igw-existing"},
            "getCallerIdentity": {"accountId": ACCOUNT},
            "getAvailabilityZones": {"names": [region + letter for letter in "abc"]},
            "getAmi": {"id": "ami-0123456789abcdef0", "rootDeviceName": "/dev/xvda"},
            "getZone": {"zoneId": "ZEXAMPLE"},
        }[args.token.rpartition(":")[2]]

    def new_resource(self, args):
        raise NotImplementedError("the monitor answers, since mocks see no options")


class _Monitor(mocks.MockMonitor):
    """Files each resource under the address that the old state has for it, following aliases."""

    def __init__(self, old_addresses):
        super().__init__(_Account())
        self.requests, self._old_addresses, self._renamed = {}, old_addresses, {}

    def RegisterResource(self, request):
        parent = request.parent and address_of(request.parent)
        own = _child(parent, request.type, request.name)
        urn = f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::{own}"
        if request.type == ROOT_TYPE:
            return resource_pb2.RegisterResourceResponse(urn=urn)
        candidates = [own, *self._aliases(request, parent)]
        address = next((found for found in candidates if found in self._old_addresses), own)
        assert address not in self.requests, f"two resources claim {address}"
        self.requests[address] = request
        if address != own:
            self._renamed[own] = address
        state = inputs_of(request)
        if request.type == "pulumi:providers:aws":
            self.mocks.regions[_identifier(address)] = state.get("region")
        state |= _computed(address, state)
        for key in state.keys() & set(request.additionalSecretOutputs):
            state[key] = SECRET | {"value": revealed(state[key])}
        return resource_pb2.RegisterResourceResponse(
            urn=urn, id=_identifier(address) if request.custom else None, object=ParseDict(state, Struct())
        )

    def _aliases(self, request, parent):
        """The resource's own aliases, then those that Pulumi's engine derives from a renamed parent."""
        own = []
        for alias in request.aliases:
            spec = alias.spec
            under = "" if spec.noParent else address_of(spec.parentUrn) if spec.parentUrn else parent
            described = _child(under, spec.type or request.type, spec.name or request.name)
            own.append(address_of(alias.urn) if alias.urn else described)
        if not (former := self._renamed.get(parent)):
            return own
        inherited = []
        for type_, name in [(request.type, request.name), *((type_of(a), name_of(a)) for a in own)]:
            if name.startswith(name_of(parent)):
                name = name_of(former) + name.removeprefix(name_of(parent))
            inherited.append(_child(former, type_, name))
        return own + inherited


def run(chosen, old_addresses=()):
    """Runs the stack's program in a context, and so with Pulumi settings, of its own."""
    monitor, outputs = _Monitor(old_addresses), {}
    project = yaml.safe_load((chosen.project / "Pulumi.yaml").read_text())["name"]
    values = yaml.safe_load(chosen.file.read_text())["config"]

    async def program():
        runpy.run_path(str(chosen.project / "__main__.py"))
        for name, value in settings.get_root_resource().outputs.items():
            output = pulumi.Output.from_input(value)
            plain = await output.future()
            outputs[name] = SECRET | {"value": plain} if await output.is_secret() else plain

    async def main():
        settings.reset_options()
        mocks.set_mocks(monitor.mocks, project, chosen.name, preview=False, monitor=monitor)
        config.set_all_config({k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}, [])
        await stack.run_pulumi_func(program)

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        contextvars.Context().run(asyncio.run, main())
    return Run(monitor.requests, outputs)
