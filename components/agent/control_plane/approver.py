"""Approves or denies nodes' certificate requests, so that no machine can get another's identity."""

import base64
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from cryptography import x509
from cryptography.x509.oid import NameOID

from ...protocol import instances, layout
from ...protocol.errors import Failure
from ...protocol.instances import Instance
from ...protocol.kube_api import ApiFailure
from ...protocol.nodes import instance_id
from ...protocol.revisions import launch_part
from .. import kube
from ..machine import Machine
from ..trust import certificates, issuing
from . import nodes

SERVING_SIGNER = "kubernetes.io/kubelet-serving"
NODE_PREFIX = "system:node:"
# A request is kept for an hour after the decision. This label keeps it out of the masters' lists.
JUDGED = f"{layout.DOMAIN}/judged"
UNJUDGED = f"{issuing.SIGNING_REQUESTS}?labelSelector=!{JUDGED}"

log = logging.getLogger(__name__)


class Refusal(Exception):
    """The reason to deny a certificate request."""


def needs_decision(request: dict[str, Any]) -> bool:
    signer = request["spec"]["signerName"]
    known = signer in (issuing.CLIENT_SIGNER, SERVING_SIGNER) or signer.startswith(issuing.OWN_SIGNERS)
    return known and not request.get("status", {}).get("conditions")


def parse(spec: dict[str, Any]) -> x509.CertificateSigningRequest:
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        _ = request.subject, request.extensions, request.public_key()  # each is parsed on first use
    except Exception as error:  # any node can send anything, and must not stop the others' joins
        raise Refusal(f"the request can't be read: {error}") from None
    return request


def claimed_user(spec: dict[str, Any]) -> str:
    """Return the Kubernetes user for whom the certificate is requested."""
    if spec["signerName"].startswith(issuing.OWN_SIGNERS):
        return str(spec["username"])
    return ",".join(
        str(part.value) for part in parse(spec).subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    )


def judge(
    spec: dict[str, Any], alive: Mapping[str, Instance], vouched_key: Callable[[Instance], str | None]
) -> tuple[Instance, str]:
    """Return the machine that may have this certificate, and its Node's name. Raise Refusal if none may.

    `vouched_key` gives the fingerprint that a machine wrote to its own part of the bucket, by which it proves
    that it holds the key.
    """
    request, signer, requester = parse(spec), spec["signerName"], spec["username"]
    for_api_server, user = signer.startswith(issuing.OWN_SIGNERS), claimed_user(spec)
    name = user.removeprefix(NODE_PREFIX)
    owner = alive.get(name)
    if owner is None or not user.startswith(NODE_PREFIX):
        raise Refusal(f"{user} is not a machine of this cluster")
    if for_api_server:
        if owner.role != "api-server":
            raise Refusal(f"{name} is not an API server")
    elif [part.rfc4514_attribute_name for part in request.subject] not in (["O", "CN"], ["CN", "O"]) or (
        request.subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)[0].value != "system:nodes"
    ):
        raise Refusal("the subject must be the node's name and the group system:nodes, and nothing else")
    if foreign := certificates.hosts_of(request) - (owner.names if signer == SERVING_SIGNER else set()):
        raise Refusal(f"{name} does not own {', '.join(sorted(foreign))}")
    joining = signer == issuing.CLIENT_SIGNER and layout.JOIN_GROUP in spec.get("groups", [])
    if not joining and requester != user:
        raise Refusal(f"{requester} is not {user}")
    if (joining or for_api_server) and vouched_key(owner) != certificates.fingerprint(request.public_key()):
        raise Refusal(f"{owner.id} does not vouch for this key")
    return owner, name


def check_kind_of_name(name: str, owner: Instance, group: Mapping[str, Any]) -> None:
    """Raise Refusal if the group names its Nodes otherwise. An address passes to other machines.

    A machine that a roll has yet to replace may have been launched with another `nodeName`.
    """
    is_current = launch_part(group.get("revision", "")) == launch_part(owner.revision)
    if is_current and name != (expected := owner.name_by(group["nodeName"])):
        raise Refusal(f"the Node of {owner.id} must be named {expected}")


def decide_pending(machine: Machine) -> None:
    """Approve or deny every pending request. If there is none, wait up to a minute for one."""
    api = kube.as_master()
    pending = _pending(api)
    names = []
    for request in pending:
        with suppress(Refusal):  # _decide denies it below
            names.append(claimed_user(request["spec"]).removeprefix(NODE_PREFIX))
    try:
        alive = instances.named(machine.ec2, machine.settings.cluster, names) if names else {}
    except Exception as error:
        if not instances.is_outage(error):
            raise
        alive = None
    group_config = cache(lambda group: machine.require(layout.group_config(group)))
    problems = []
    for request in pending:
        try:
            known = _asker(machine, api, request) if alive is None else alive
            _decide(machine, api, request, known, group_config)
        except Exception as error:  # it stays pending, and those after it must not wait for it
            problems.append(f"{request['metadata']['name']}: {error}")
    if problems:
        raise Failure("; ".join(problems))


def _asker(machine: Machine, api: kube.Api, request: dict[str, Any]) -> Mapping[str, Instance]:
    """Look up by id the machine that a request claims to come from, since a zone's outage fails any search.

    The id is only a hint: the names that are judged come from EC2.
    """
    if in_name := re.match(r"i-[0-9a-f]+(?=-)", request["metadata"]["name"]):  # the agent's own requests
        claimed: str | None = in_name[0]
    else:
        name = request["spec"]["username"].removeprefix(NODE_PREFIX)
        node = name != request["spec"]["username"] and api.send(
            "GET", f"/api/v1/nodes/{name}", tolerate=(404,)
        )
        claimed = instance_id(node) if node else None
    if not claimed:
        raise Failure("EC2 can't be searched now, and the request names no instance")
    return instances.with_id(machine.ec2, machine.settings.cluster, claimed)


def _pending(api: kube.Api) -> list[dict[str, Any]]:
    listed = api.get(f"{UNJUDGED}&resourceVersion=0")
    if pending := list(filter(needs_decision, listed["items"])):
        return pending
    with suppress(ApiFailure):  # watches break; if the API is down, the next list says so
        event = api.next_event(UNJUDGED, listed["metadata"]["resourceVersion"])
        if event and event["type"] == "ADDED" and needs_decision(event["object"]):
            return [event["object"]]
    return []


def _decide(
    machine: Machine,
    api: kube.Api,
    request: dict[str, Any],
    alive: Mapping[str, Instance],
    group_config: Callable[[str], dict[str, Any]],
) -> None:
    def vouched_key(owner: Instance) -> str | None:
        role_id = group_config(owner.group)["roleId"]
        try:
            return str(machine.bucket.read(layout.report(role_id, owner.id, "key"))["fingerprint"])
        except (TypeError, KeyError, ValueError):  # the machine wrote it, so it may be anything
            return None

    spec, path = request["spec"], f"{issuing.SIGNING_REQUESTS}/{request['metadata']['name']}"
    certificate = None
    try:
        owner, name = judge(spec, alive, vouched_key)
        check_kind_of_name(name, owner, group_config(owner.group))
        if spec["signerName"].startswith(issuing.OWN_SIGNERS):
            certificate = _sign_for_api_server(machine, spec, owner)
        elif spec["signerName"] == issuing.CLIENT_SIGNER:
            nodes.free_name(name, owner.id)
        verdict = {"type": "Approved", "message": f"EC2 confirms that {name} is {owner.id}"}
    except Refusal as refusal:
        verdict = {"type": "Denied", "message": str(refusal)}
    log.info("certificate request %s: %s: %s", request["metadata"]["name"], *verdict.values())
    request["status"] = {"conditions": [verdict | {"status": "True", "reason": "Keelson"}]}
    request["metadata"].setdefault("labels", {})[JUDGED] = "true"
    # A conflict means that another master was quicker.
    decided = api.send("PUT", f"{path}/approval", request, tolerate=(404, 409))
    if decided and certificate:
        decided["status"]["certificate"] = base64.b64encode(certificate.encode()).decode()
        api.send("PUT", f"{path}/status", decided)
    if decided and verdict["type"] == "Approved" and spec["signerName"] == SERVING_SIGNER:
        nodes.label_new_node(name, group_config(owner.group))  # a kubelet asks right after it registers


def _sign_for_api_server(machine: Machine, spec: dict[str, Any], owner: Instance) -> str:
    """Sign a certificate for an API-server node. The request gives only the key, and none of the names."""
    for profile in issuing.api_server_profiles(machine, owner.group):
        if spec["signerName"] == issuing.OWN_SIGNERS + profile.file:
            return issuing.sign_here(machine, profile, parse(spec).public_key())
    raise Refusal(f"there is no signer {spec['signerName']}")
