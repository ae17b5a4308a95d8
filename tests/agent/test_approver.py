"""Who gets a certificate. Each refusal differs in one thing from a request that is granted."""

import base64
from contextlib import nullcontext

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from pulumi_keelson.agent.control_plane import approver
from pulumi_keelson.agent.trust import certificates, issuing
from pulumi_keelson.protocol import instances, layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import Ec2, FakeMachine, authority, instance, node

WORKER, OTHER, SERVER = instance(5), instance(6), instance(7, "api-server")
KEY = certificates.new_key()
VOUCHED = certificates.fingerprint(KEY.public_key())
PLACED = {"labels": {"node-role.kubernetes.io/web": ""}, "taints": []}


def user(name):
    return f"system:node:{name}"


def subject_of(name):
    return f"CN={user(name)},O=system:nodes"


JOIN = {"signer": issuing.CLIENT_SIGNER, "username": "system:bootstrap:abcdef", "groups": [layout.JOIN_GROUP]}
RENEWAL = {"signer": issuing.CLIENT_SIGNER, "key": certificates.new_key()}
SERVING = {"signer": approver.SERVING_SIGNER, "hosts": [WORKER.address, WORKER.private_dns_name]}
API = {"signer": "keelson.internal/apiserver", "username": user(SERVER.address), "subject": "CN=anything"}


def request(signer, username=None, subject=None, groups=("system:nodes",), hosts=(), key=KEY):
    name = x509.Name.from_rfc4514_string(subject or subject_of(WORKER.address))
    builder = x509.CertificateSigningRequestBuilder().subject_name(name)
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), False)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    asker = {"username": username or user(WORKER.address), "groups": list(groups)}
    return {"request": base64.b64encode(pem).decode(), "signerName": signer, **asker}


def judge(fields):
    return approver.judge(
        request(**fields), instances.by_name([WORKER, OTHER, SERVER]), {WORKER: VOUCHED, SERVER: VOUCHED}.get
    )


@pytest.mark.parametrize(
    ("granted", "change", "reason"),
    [
        (JOIN, {"subject": subject_of("10.0.0.99")}, "is not a machine of this cluster"),
        (JOIN, {"subject": f"CN={WORKER.address},O=system:nodes"}, "is not a machine of this cluster"),
        (JOIN, {"subject": subject_of(OTHER.address)}, "i-6 does not vouch"),
        (JOIN, {"key": certificates.new_key()}, "i-5 does not vouch"),
        (JOIN, {"subject": f"CN={user(WORKER.address)},O=system:masters"}, "and nothing else"),
        (JOIN, {"subject": f"{subject_of(WORKER.address)},O=system:masters"}, "and nothing else"),
        (JOIN, {"hosts": [WORKER.address]}, "does not own"),
        (JOIN, {"groups": ["system:bootstrappers"]}, "system:bootstrap:abcdef is not"),
        (JOIN, {"signer": approver.SERVING_SIGNER}, "system:bootstrap:abcdef is not"),
        (RENEWAL, {"subject": subject_of(OTHER.address)}, "is not system:node:10.0.0.6"),
        (SERVING, {"hosts": [WORKER.address, "kubernetes"]}, "does not own kubernetes"),
        (SERVING, {"hosts": [OTHER.address]}, "does not own 10.0.0.6"),
        (SERVING, {"username": user(OTHER.address)}, "is not system:node:10.0.0.5"),
        (API, {"username": user(WORKER.address)}, "is not an API server"),
        (API, {"username": SERVER.address}, "is not a machine of this cluster"),
        (API, {"key": certificates.new_key()}, "i-7 does not vouch"),
    ],
)
def test_a_refusal_beside_its_control(granted, change, reason):
    assert judge(granted)[0] == (SERVER if granted is API else WORKER)
    with pytest.raises(approver.Refusal, match=reason):
        judge(granted | change)


@pytest.mark.parametrize("name", sorted(WORKER.names))
def test_a_machine_is_found_by_any_of_its_names(name):
    assert judge(JOIN | {"subject": subject_of(name)}) == (WORKER, name)


@pytest.fixture
def master():
    master = FakeMachine()
    master.ec2 = Ec2(WORKER, SERVER)
    master.bucket.write(layout.API_NAMES + "kubernetes", "")
    for one in (WORKER, SERVER):
        master.bucket.write(
            layout.group_config(one.group), {"roleId": "AROA", "address": one.address} | PLACED
        )
        master.bucket.write(layout.report("AROA", one.id, "key"), {"fingerprint": VOUCHED})
    return master


@pytest.fixture
def decide(api, master):
    def statuses(*specs):
        for index, spec in enumerate(specs):
            api.add(issuing.SIGNING_REQUESTS, {"metadata": {"name": str(index)}, "spec": spec})
        approver.decide_pending(master)
        return [found.get("status") for found in api.listed(issuing.SIGNING_REQUESTS).values()]

    return statuses


def test_a_bad_request_holds_up_no_other_and_foreign_signers_are_left_alone(decide):
    garbled, unknown = (
        request(**JOIN) | {"request": "AAAA"},
        request(**API | {"signer": "keelson.internal/ca"}),
    )
    statuses = decide(garbled, unknown, request(**JOIN), request("example.com/signer"))
    verdicts = [status and status["conditions"][0]["type"] for status in statuses]
    assert verdicts == ["Denied", "Denied", "Approved", None]


@pytest.mark.parametrize(
    ("revision", "name", "verdict"),
    [
        (WORKER.revision, WORKER.id, "Approved"),
        (WORKER.revision, WORKER.address, "Denied"),
        (WORKER.revision, WORKER.private_dns_name, "Denied"),
        ("one that a roll is bringing", WORKER.address, "Approved"),
    ],
)
def test_a_node_gets_only_the_kind_of_name_that_its_group_uses(decide, master, revision, name, verdict):
    key = layout.group_config(WORKER.group)
    master.bucket.write(key, master.bucket.read(key) | {"revision": revision, "nodeName": "instanceId"})
    [status] = decide(request(**JOIN | {"subject": subject_of(name)}))
    assert status["conditions"][0]["type"] == verdict


def test_a_reused_address_loses_its_dead_node(decide, api):
    api.add("/api/v1/nodes", node(WORKER.address, "i-dead"), node(SERVER.address, SERVER.id))
    decide(request(**JOIN))
    assert list(api.listed("/api/v1/nodes")) == [SERVER.address]


def test_only_the_key_is_taken_from_an_api_servers_request(decide):
    [status] = decide(request(**API))
    issued = x509.load_pem_x509_certificate(base64.b64decode(status["certificate"]))
    issued.verify_directly_issued_by(x509.load_pem_x509_certificate(authority("kubernetes")[0].encode()))
    assert (issued.subject.rfc4514_string(), issued.public_key()) == ("CN=kube-apiserver", KEY.public_key())
    assert certificates.hosts_of(issued) == {"kubernetes", SERVER.address, "127.0.0.1"}


def test_ec2_is_asked_about_the_requester_alone_and_a_verdict_is_not_fetched_again(decide, api, master):
    decide(request(**JOIN))
    decide()
    assert [call["private-ip-address"] for call in master.ec2.calls] == [[WORKER.address]]
    assert api.get(approver.UNJUDGED)["items"] == []


def test_a_request_that_arrives_during_the_wait_is_judged_at_once(decide, api):
    def arrive(query, version):
        late = {"metadata": {"name": "late"}, "spec": request(**JOIN)}
        api.add(issuing.SIGNING_REQUESTS, late)
        return {"type": "ADDED", "object": late}

    api.next_event = arrive
    assert [status["conditions"][0]["type"] for status in decide()] == ["Approved"]


def test_a_new_node_gets_its_role_with_its_serving_certificate(decide, api):
    api.add("/api/v1/nodes", node(WORKER.address, WORKER.id))
    decide(request(**SERVING))
    assert api.listed("/api/v1/nodes")[WORKER.address]["metadata"]["labels"] == PLACED["labels"]


def test_many_names_of_any_kind_take_few_calls():
    machines = list(map(instance, range(500)))
    ec2, names = Ec2(*machines), [one.id for one in machines[2:]]
    names += [machines[0].address, machines[1].private_dns_name, "*", ""]
    assert set(instances.named(ec2, "cluster", names).values()) == set(machines)
    assert len(ec2.calls) == 3 + 1 + 1


@pytest.mark.parametrize(
    ("name", "fields", "verdict"),
    [
        ("i-5-0a", JOIN, "Approved"),
        ("csr-x", SERVING, "Approved"),
        ("i-7-0a", JOIN, "Denied"),
        ("x", JOIN, None),
    ],
)
def test_while_a_zone_is_impaired_a_machine_is_looked_up_by_the_id_that_it_claims(
    api, master, name, fields, verdict
):
    master.ec2.has_impaired_zone = True
    api.add("/api/v1/nodes", node(WORKER.address, WORKER.id))
    api.add(issuing.SIGNING_REQUESTS, {"metadata": {"name": name}, "spec": request(**fields)})
    with nullcontext() if verdict else pytest.raises(Failure, match="names no instance"):
        approver.decide_pending(master)
    status = api.listed(issuing.SIGNING_REQUESTS)[name].get("status")
    assert (status and status["conditions"][0]["type"]) == verdict
