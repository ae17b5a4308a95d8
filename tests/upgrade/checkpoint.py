"""Builds a release's stack in the sandbox, and judges what the real Pulumi plans for its state."""

import json
import shutil
from contextlib import contextmanager

from keelson_sandbox.providers.bridge import STATE
from keelson_sandbox.providers.terraform import State
from tests.upgrade import interface, state
from tests.upgrade.engine import address_of, type_of
from tests.upgrade.releases import check_out, recording

STACK = "dev"  # its state is recorded whole
# They make the file long, or name the machine that recorded it, and decide no step of a preview.
LEFT_OUT = ("created", "modified", "sourcePosition", "stackTrace", "dependencies", "propertyDependencies")
FAR_FUTURE = "2200-01-01T00:00:00Z"
# A provider also lists what follows from a change to the inputs.
TEMPLATE_MAY_DIFFER = {"userData", "tagSpecifications", "latestVersion", "metadataOptions"}


def begin(rehearsal, release, stack, *start_options):
    """Starts an empty sandbox, with the release's own program and stack file as the project.

    The stack is protected against deletion, as one in production is, which leaves an upgrade the least room.
    """
    rehearsal.begin(stack, *start_options)
    for name in ("__main__.py", f"stacks/Pulumi.{stack}.yaml"):
        shutil.copy(recording(release) / "projects/shipped" / name, rehearsal.project / name)
    rehearsal.configure(deletionProtection=True)


@contextmanager
def installed(rehearsal, release, folder):
    """Within it, the rehearsal's `pulumi` and `keelson` run the release's code."""
    present = rehearsal.env
    rehearsal.env = present | check_out(release, folder)
    try:
        yield
    finally:
        rehearsal.env = present


def exported(rehearsal):
    """The stack's state with its secrets in the clear, and its resources by URN and in their order."""
    deployment = json.loads(rehearsal.pulumi("stack", "export", "--show-secrets").stdout)["deployment"]
    resources = {}
    for resource in deployment["resources"]:
        if state.may_come_and_go(resource["urn"]):
            _drop_content(resource)
        if "validityEndTime" in resource.get("outputs", {}):
            _postpone_expiry(resource["outputs"])
        resources[resource["urn"]] = {k: v for k, v in resource.items() if k not in (*LEFT_OUT, "urn")}
    return {"secrets_providers": deployment["secrets_providers"], "resources": resources}


def _drop_content(resource):
    """The agent would be in the file three times."""
    del resource["inputs"]["contentBase64"], resource["outputs"]["contentBase64"]
    _tell_provider(resource["outputs"], content_base64=None)


def _postpone_expiry(outputs):
    """Otherwise a preview, half a year after the recording, would renew the certificate."""
    outputs["validityEndTime"] = FAR_FUTURE
    _tell_provider(outputs, validity_end_time=FAR_FUTURE)


def _tell_provider(outputs, **attributes):
    """The sandbox's providers keep their own copy of a resource among its outputs."""
    copy = State.decode(json.loads(outputs[STATE]["plaintext"]))
    copy.attributes.update(attributes)
    outputs[STATE]["plaintext"] = json.dumps(copy.encode())


def load(rehearsal, recorded):
    resources = [{"urn": urn} | resource for urn, resource in recorded["resources"].items()]
    document = {"version": 3, "deployment": recorded | {"resources": resources}}
    rehearsal.pulumi("stack", "import", stdin=json.dumps(document))


def status_keys(rehearsal):
    """The shape of `keelson-sandbox status --json`, but for the inventory, whose keys depend on the stack."""
    return interface.shape("keelson-sandbox status: $", rehearsal.status() | {"inventory": {}})


def preview(rehearsal):
    done = rehearsal.pulumi("preview", "--json", "--show-sames", check=False)
    plan = json.loads(done.stdout or "{}")
    assert done.returncode == 0, plan.get("diagnostics") or done.stderr
    return plan["steps"]


def forbidden(steps):
    """One line for each of a preview's steps that an upgrade may not take."""
    return [
        f"{step['op']} {address_of(step['urn'])} {step.get('diffReasons', '')}"
        for step in steps
        if not _is_allowed(step)
    ]


def _is_allowed(step):
    address = address_of(step["urn"])
    kind, resource = type_of(address), step.get("newState") or step["oldState"]
    if step["op"] == "same" or state.may_come_and_go(address):
        return True
    if step["op"] == "create":
        return not resource.get("custom") or state.may_be_created(address)
    if step["op"] != "update":
        return False
    if kind == state.TEMPLATE:
        return set(step.get("diffReasons", [])) <= TEMPLATE_MAY_DIFFER
    return bool(state.may_change(address))
