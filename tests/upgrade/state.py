"""Sums up what a program registered, and says how an upgrade would change it."""

import hashlib
import json
from fnmatch import fnmatchcase
from functools import cache

from tests.upgrade import engine
from tests.upgrade.engine import address_of, inputs_of, is_secret, revealed, type_of
from tests.upgrade.releases import recording

DYNAMIC = "pulumi-python:dynamic/keelson:"
TEMPLATE = "aws:ec2/launchTemplate:LaunchTemplate"
REVISION_TAG = "keelson:revision"  # left out of every summary, since it changes with the agent
LONGEST_VALUE = 64
PROVIDERS_STACK = "shipped-prod"  # its dynamic resources' inputs are also recorded whole

# All that an upgrade may do to a stack, besides adding outputs and components. Add an input here only if
# its provider changes it in place, and tell users in docs/compatibility.md.
MAY_COME_AND_GO = ["*:BucketObjectv2::*-store-agent-*"]
MAY_BE_CREATED = [
    "*:FirstVersions::*",  # it acts only on a group that doesn't exist yet
    *(f"*:{kind}Guard::*" for kind in ("Key", "Volume", "Deletion")),  # they change nothing
    "*:PublicPolicy::*",  # it puts the policy that the issuer's bucket has
]
MAY_CHANGE = {
    TEMPLATE: ["userData", "metadataOptions", "tagSpecifications"],
    "pulumi:providers:kubernetes": ["enablePatchForce", "upsertExistingObjects"],
    f"{DYNAMIC}ControlPlaneRoll": ["*"],
    f"{DYNAMIC}NodeRoll": ["*"],
    f"{DYNAMIC}Guard": ["facts", "needs"],
    f"{DYNAMIC}FirstVersions": ["templates"],  # their newest versions
}
MAY_CHANGE_BY_ADDRESS = {
    "*:BucketObjectv2::*-store-config/groups/*": ["content"],  # it gains the revision and `nodeName`
    "*:BucketObjectv2::*-store-state/endpoint.json": ["content"],  # it gains the login's expiry
    "*:RolePolicy::*-hosts-*": ["policy"],  # members say which data they held, and read later CAs
    "*:RolePolicy::*roles-nodes-*": ["policy"],  # workers may add prefixes, and read requests
    # They are denied the later generations of keys too.
    **{f"*:RolePolicy::*roles-{role}": ["policy"] for role in ("api-server", "etcd-*")},
    "*:RolePolicy::*:limits": ["policy"],  # pods' roles are denied the stack's secrets
    "*:Deployment::*-coredns": ["spec"],  # it runs under Pod Security's "restricted"
    "*:Release::*": ["values"],  # tolerations
}
# With deletionProtection, version 1 protects nearly every resource: its Cluster sets `self._protect`, which
# is also the attribute from which Pulumi's SDK has children inherit `protect`. These must stay protected.
STAY_PROTECTED = [
    *(f"*:{kind}::*" for kind in ("Volume", "NetworkInterface", "Eip", "Bucket")),
    *(f"*:{kind}::*" for kind in ("LoadBalancer", "PrivateKey", "SelfSignedCert")),
    *(f"*:BucketObjectv2::*-store-{name}" for name in ("keys/*", "backups-keys", "state/built")),
]


def recorded(release, stack):
    return json.loads((recording(release) / f"state/{stack}.json").read_text())


@cache
def upgraded(release, stack):
    """What the present code registers when it runs one of the release's stacks."""
    return engine.run(stack, recorded(release, stack)["resources"])


def summary(run):
    """The form in which a run is recorded: one entry for each resource, and one for each output."""
    resources = {address: _resource(request) for address, request in sorted(run.resources.items())}
    return {"outputs": _flat(run.outputs), "resources": resources}


def _resource(request):
    if not request.custom:
        return {}
    options = {
        "protect": request.protect,
        "retainOnDelete": request.retainOnDelete,
        "ignoreChanges": sorted(request.ignoreChanges),
        "secretOutputs": sorted(request.additionalSecretOutputs),
        "replaceOnChanges": sorted(request.replaceOnChanges),
        "deletedWith": request.deletedWith and type_of(address_of(request.deletedWith)),
        "provider": request.provider.rpartition("::")[2],
    }
    inputs = {key: _short(value) for key, value in sorted(inputs_of(request).items())}
    return {key: value for key, value in options.items() if value} | {"inputs": inputs}


def _flat(outputs, prefix=""):
    """A map gets an entry for each key, so that it may gain keys."""
    flat = {}
    for key, value in sorted(outputs.items()):
        is_map = isinstance(value, dict) and not is_secret(value)
        flat |= _flat(value, f"{prefix}{key}.") if is_map else {prefix + key: _short(value)}
    return flat


def _short(value):
    """The value itself, or its digest if it is long or secret."""
    text = json.dumps(_without_revision(revealed(value)), sort_keys=True)
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    if revealed(value) != value:
        return f"secret #{digest}"
    return f"#{digest}" if len(text) > LONGEST_VALUE else json.loads(text)


def _without_revision(value):
    if isinstance(value, dict):
        return {key: _without_revision(item) for key, item in value.items() if key != REVISION_TAG}
    return [_without_revision(item) for item in value] if isinstance(value, list) else value


def _matches(text, patterns):
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def may_come_and_go(address):
    return _matches(address, MAY_COME_AND_GO)


def may_be_created(address):
    return _matches(address, MAY_BE_CREATED)


def may_change(address):
    """The patterns of this resource's inputs that an upgrade may change."""
    own = [keys for pattern, keys in MAY_CHANGE_BY_ADDRESS.items() if fnmatchcase(address, pattern)]
    return MAY_CHANGE.get(type_of(address)) or next(iter(own), [])


def refused_by_pulumi(old, new):
    """The resources that an upgrade drops or replaces though they are protected, which fails `pulumi up`.

    Pulumi does replace a protected resource if the same update lifts its protection.
    """
    refused = []
    for address, before in old["resources"].items():
        after = new["resources"].get(address)
        stuck = after is None or (after.get("protect") and after["inputs"] != before["inputs"])
        if may_come_and_go(address) and before.get("protect") and stuck:
            refused.append(address)
    return refused


def forbidden_changes(old, new):
    """One line for each difference between two summaries that an upgrade may not make."""
    found = [
        f"the output {key} changes from {value!r} to {new['outputs'].get(key)!r}"
        for key, value in old["outputs"].items()
        if new["outputs"].get(key) != value
    ]
    before, after = old["resources"], new["resources"]
    for address in sorted(before.keys() | after.keys()):
        if may_come_and_go(address):
            continue
        if address in before and address in after:
            found += [f"{address} {change}" for change in _changes(address, before[address], after[address])]
        elif address in before:
            found.append(f"{address} is deleted: keep its name, type and parent, or give it an alias")
        elif after[address] and not may_be_created(address):
            found.append(f"{address} is created")
    return found


def _changes(address, old, new):
    if old.get("protect") and not new.get("protect") and _matches(address, STAY_PROTECTED):
        yield "loses protect"
    if old.get("retainOnDelete") and not new.get("retainOnDelete"):
        yield "loses retainOnDelete"
    for option in ("ignoreChanges", "secretOutputs"):
        if lost := set(old.get(option, [])) - set(new.get(option, [])):
            yield f"loses {option} for {', '.join(sorted(lost))}"
    for option in ("provider", "deletedWith", "replaceOnChanges"):
        if old.get(option) != new.get(option):
            yield f"changes {option} from {old.get(option)} to {new.get(option)}"
    before, after = old.get("inputs", {}), new.get("inputs", {})
    allowed = may_change(address)
    for key in sorted(before.keys() | after.keys()):
        was, now = before.get(key), after.get(key)
        if str(was).startswith("secret #") and now and not str(now).startswith("secret #"):
            yield f"no longer keeps {key} secret"
        elif was != now and not _matches(key, allowed):
            yield f"changes {key} from {was!r} to {now!r}"


def dynamic_inputs(run):
    """The whole inputs of each kind of dynamic resource, as the engine stores them."""
    return {
        type_of(address).removeprefix(DYNAMIC): revealed(inputs_of(request))
        for address, request in sorted(run.resources.items())
        if type_of(address).startswith(DYNAMIC)
    }
