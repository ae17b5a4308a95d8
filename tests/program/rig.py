"""Runs the Pulumi program against mocks, and keeps what it registered."""

import asyncio
import base64
import contextvars
import json
import runpy
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from ipaddress import IPv4Address
from itertools import count

import pulumi
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import config, mocks, rpc, settings, stack
from pulumi.runtime.proto import resource_pb2

from pulumi_keelson.agent.trust import certificates
from pulumi_keelson.protocol import layout
from pulumi_keelson.render.input_layout import nested
from tests.render.specs import ACCOUNT, REGION, STACKS, files_of, stack_config

PRIVATE_KEY = "PRIVATE KEY"
ABSENT, FAR = "00000404", "00000fa2"  # how ids end that the account lacks, or has in another range
BALANCER_HOST = f"balancer.elb.{REGION}.amazonaws.com"
_SECRET = {rpc._special_sig_key: rpc._special_secret_sig}
# By resource name, so that an interface has the same address in every build.
_numbers = defaultdict(count(10).__next__)


@cache
def _public_key():
    return certificates.public_pem(rsa.generate_private_key(65537, 2048).public_key())


def is_secret(value):
    return isinstance(value, dict) and value.items() >= _SECRET.items()


def _mapped(value, on_secret):
    if is_secret(value):
        return on_secret(value)
    if isinstance(value, dict):
        return {key: _mapped(item, on_secret) for key, item in value.items()}
    return [_mapped(item, on_secret) for item in value] if isinstance(value, list) else value


def revealed(value):
    return _mapped(value, lambda secret: revealed(secret["value"]))


def in_the_clear(value):
    """What a preview and the state file show."""
    return _mapped(value, lambda secret: "[secret]")


@dataclass
class Resource:
    urn: str
    request: resource_pb2.RegisterResourceRequest

    @property
    def kind(self):
        return self.request.type.rpartition(":")[2]

    @property
    def id(self):
        return f"{self.kind}/{self.request.name}"

    @cached_property
    def marked_inputs(self):
        return MessageToDict(self.request.object)

    @cached_property
    def inputs(self):
        return nested(revealed(self.marked_inputs))

    @cached_property
    def computed(self):
        """What the provider would add."""
        name, number = self.request.name, _numbers[self.request.name]
        challenge = {"resourceRecordName": "_proof.example.com.", "resourceRecordValue": "_proof.acm.aws."}
        return {"arn": self.id} | {
            "NetworkInterface": {"privateIp": str(IPv4Address("10.0.0.0") + number)},
            "Eip": {"publicIp": str(IPv4Address("198.18.0.0") + number)},
            "LoadBalancer": {"dnsName": BALANCER_HOST, "zoneId": "ZBALANCER"},
            "LaunchTemplate": {"latestVersion": 1},
            "Role": {"uniqueId": f"AROA{number}"},
            "Record": {"fqdn": self.inputs.get("name")},
            "Certificate": {"domainValidationOptions": [challenge]},
            "PrivateKey": {"privateKeyPem": f"{PRIVATE_KEY} of {name}", "publicKeyPem": _public_key()},
            "SelfSignedCert": {"certPem": f"certificate of {name}"},
            "LocallySignedCert": {"certPem": f"certificate of {name}"},
            "CertRequest": {"certRequestPem": f"request of {name}"},
        }.get(self.kind, {})

    def __getitem__(self, key):
        return (self.inputs | self.computed)[key]

    def __repr__(self):
        return self.id


@dataclass
class Machines:
    """One auto-scaling group, as its machines would find themselves."""

    template: Resource
    security_groups: list[str]
    address: str | None

    @cached_property
    def user_data(self):
        return base64.b64decode(self.template["userData"]).decode()

    @cached_property
    def files(self):
        return files_of(self.user_data)

    @property
    def settings(self):
        return json.loads(self.files[layout.SETTINGS_FILE])

    @cached_property
    def kubeadm(self):
        return yaml.safe_load(self.files.get(layout.KUBEADM_CONFIG_FILE, ""))

    @property
    def api_flags(self):
        return {flag["name"]: flag["value"] for flag in self.kubeadm["apiServer"]["extraArgs"]}

    @property
    def etcd_urls(self):
        events = self.api_flags.get("etcd-servers-overrides", "").partition("#")[2]
        main = self.kubeadm["etcd"]["external"]["endpoints"]
        return {"main": main} | ({"events": events.split(";")} if events else {})


@dataclass
class Program:
    resources: list[Resource]
    outputs: dict
    secret_outputs: set[str]

    def all(self, kind):
        return [resource for resource in self.resources if resource.kind == kind and resource.request.custom]

    def one(self, kind):
        [found] = self.all(kind)
        return found

    @cached_property
    def by_id(self):
        return {resource.id: resource for resource in self.resources if resource.request.custom}

    @cached_property
    def objects(self):
        """The cluster's bucket."""
        own = [found for found in self.all("BucketObjectv2") if found["bucket"] == self.outputs["bucket"]]
        return {found["key"]: found.inputs.get("content") for found in own}

    def under(self, prefix):
        return {
            key.removeprefix(prefix): text for key, text in self.objects.items() if key.startswith(prefix)
        }

    @cached_property
    def machines(self):
        found = []
        for group in self.all("Group"):
            if mixed := group.inputs.get("mixedInstancesPolicy"):
                template = self.by_id[
                    mixed["launchTemplate"]["launchTemplateSpecification"]["launchTemplateId"]
                ]
            else:
                template = self.by_id[group["launchTemplate"]["id"]]
            [interface] = template["networkInterfaces"]
            fixed = self.by_id.get(interface.get("networkInterfaceId"))
            found.append(
                Machines(template, (fixed or interface)["securityGroups"], fixed and fixed["privateIp"])
            )
        return {machines.settings["group"]: machines for machines in found}

    def at(self, address):
        [found] = [machines for machines in self.machines.values() if machines.address == address]
        return found

    def etcd_members(self, cluster):
        listed = self.under(layout.etcd_members(cluster))
        return {key.removesuffix(".json"): json.loads(text) for key, text in listed.items()}

    @property
    def kubeconfig_server(self):
        return yaml.safe_load(self.outputs["kubeconfig"])["clusters"][0]["cluster"]


class _Account(mocks.Mocks):
    def call(self, args):
        if args.args.get("id", "").endswith(ABSENT) or config.get_config("aws:region") == "us-test-1":
            return {}, [("id", "no matching resource found")]
        return {
            "getVpc": {"enableDnsSupport": True},
            "getSubnet": {
                "cidrBlock": "10.9.0.0/20" if args.args.get("id", "").endswith(FAR) else "10.0.0.0/20"
            },
            "getInternetGateway": {"internetGatewayId": "igw-existing"},
            "getCallerIdentity": {"accountId": ACCOUNT},
            "getAvailabilityZones": {"names": [REGION + letter for letter in "abc"]},
            "getAmi": {"id": "ami-0123456789abcdef0", "rootDeviceName": "/dev/xvda"},
            "getZone": {"zoneId": "ZPRIVATE" if args.args.get("privateZone") else "ZPUBLIC"},
        }[args.token.rpartition(":")[2]]

    def new_resource(self, args):
        raise NotImplementedError("the monitor answers, since mocks see neither options nor secrets")


class _Monitor(mocks.MockMonitor):
    def __init__(self, preview, registered):
        super().__init__(_Account())
        self.registered, self.preview = registered, preview

    def RegisterResource(self, request):
        resource = Resource(self.make_urn(request.parent, request.type, request.name), request)
        self.registered.append(resource)
        if self.preview:  # of a new stack, which knows no id
            return resource_pb2.RegisterResourceResponse(urn=resource.urn, object=request.object)
        state = resource.marked_inputs | resource.computed
        for key in state.keys() & set(request.additionalSecretOutputs):  # as the engine does
            state[key] = _SECRET | {"value": revealed(state[key])}
        identifier = resource.id if request.custom else None
        return resource_pb2.RegisterResourceResponse(
            urn=resource.urn, id=identifier, object=ParseDict(state, Struct())
        )


def _main():
    return runpy.run_path(str(STACKS.parent / "__main__.py"))["cluster"]


def run(values, program=_main, stack_name="shop", preview=False, into=None):
    """Run `program`, which returns a Cluster, with Pulumi settings of its own.

    The list `into` gets each resource as it is registered, so it has them even if the program fails.
    """
    monitor, outputs, secret = _Monitor(preview, [] if into is None else into), {}, set()

    async def collect():
        for name, value in program().outputs.items():
            output = pulumi.Output.from_input(value)
            outputs[name] = await output.future()
            if await output.is_secret():
                secret.add(name)

    async def main():
        settings.reset_options()
        mocks.set_mocks(monitor.mocks, "keelson", stack_name, preview=preview, monitor=monitor)
        config.set_all_config(values, ["keelson:apiCertificateKey", "keelson:secrets", "aws:secretKey"])
        await stack.run_pulumi_func(collect)

    contextvars.Context().run(asyncio.run, main())
    return Program(monitor.registered, outputs, secret)


@cache
def _built(values, stack_name):
    return run(json.loads(values), stack_name=stack_name)


def build(**config):
    return _built(json.dumps(stack_config(**config), sort_keys=True), "shop")


def build_stack(name):
    values = yaml.safe_load((STACKS / f"Pulumi.{name}.yaml").read_text())["config"]
    return _built(json.dumps(stack_config(**values), sort_keys=True), name)
