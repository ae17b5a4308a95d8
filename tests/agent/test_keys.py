"""When a machine takes new keys, and what it then holds."""

import base64
import json

import pytest
from cryptography import x509

from pulumi_keelson.agent import kube
from pulumi_keelson.agent.control_plane import retiring, static_pods
from pulumi_keelson.agent.trust import certificates, issuing, join_token, keys
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from pulumi_keelson.protocol.keyring import SecretsKey
from pulumi_keelson.protocol.status import Phase
from pulumi_keelson.protocol.trust import KINDS, KeyState, Stage, Trust
from tests.agent.fakes import FakeMachine, authority

FIRST = Trust()
TRUSTED, USED, DONE = (Trust(*[KeyState(1, Stage.TRUSTED, 0).at(stage)] * 3) for stage in Stage)
OLD_CA, NEW_CA = authority("kubernetes")[0], authority("kubernetes-1")[0]


class Ended(BaseException):
    pass


def end():
    raise Ended


def put(machine, key, text):
    machine.bucket.client.put_object(machine.bucket.name, key, text.encode())


def rotating(group="master-0"):
    machine = FakeMachine(group)
    machine.bucket.write(layout.CLUSTER_CONFIG, machine.cluster | {"rotation": dict.fromkeys(KINDS, 1)})
    later = {name: authority(f"{name}-1") for name in layout.AUTHORITY_KEYS}
    machine.bucket.write(layout.authorities(1), {"authorities": {n: pair[0] for n, pair in later.items()}})
    for name, key in layout.AUTHORITY_KEYS.items():
        put(machine, layout.generation_of(key, 1), later[name][1])
    for generation in (0, 1):
        put(
            machine,
            layout.generation_of(layout.SERVICE_ACCOUNT_KEY, generation),
            authority(f"sa{generation}")[1],
        )
        put(machine, layout.generation_of(layout.SECRETS_KEY, generation), f"secret-{generation}\n")
    machine.refresh()
    return machine


def record(machine, trust):
    machine.bucket.write(layout.TRUST, trust.to_document())


def booted(machine, trust):
    record(machine, trust)
    keys.take_at_boot(machine)
    machine.report_status(phase=Phase.READY)
    return machine


@pytest.fixture(autouse=True)
def pki(tmp_path, monkeypatch):
    for module in (certificates, issuing):
        monkeypatch.setattr(module, "PKI", tmp_path)
    monkeypatch.setattr(issuing, "AUTHORITY_FILES", {n: tmp_path / f"{n}-ca" for n in layout.AUTHORITY_KEYS})
    monkeypatch.setattr(issuing, "SIGNER", tmp_path / "signer")
    monkeypatch.setattr(kube, "KUBELET_PKI", tmp_path / "kubelet")
    monkeypatch.setattr(keys, "end_agent", end)
    return tmp_path


def test_a_new_machine_does_not_fall_back_on_retired_keys_when_the_record_is_lost():
    with pytest.raises(Failure, match="`pulumi up` writes it"):
        keys.take_at_boot(rotating())
    assert keys.held() is None


def test_an_agent_that_restarts_keeps_its_keys_and_a_machine_that_reboots_catches_up():
    machine = booted(rotating(), FIRST)
    record(machine, TRUSTED)
    keys.take_at_boot(machine)
    assert keys.held() == FIRST
    keys.HAS_LOOKED.unlink()
    keys.take_at_boot(machine)
    assert keys.held() == machine.trust == TRUSTED


def test_an_old_record_revives_no_key():
    machine = booted(rotating(), DONE)
    record(machine, FIRST)
    keys.take_if_locked_out(machine)
    keys.take_on_request(machine)
    assert keys.held() == DONE


def test_a_machine_stops_counting_as_ready_before_it_takes_keys():
    machine = booted(rotating(), FIRST)
    record(machine, TRUSTED)
    keys.take_on_request(machine)
    assert (machine.status.phase, keys.held()) == (Phase.BOOTING, TRUSTED)
    with pytest.raises(Failure, match="not up"):
        keys.take_on_request(machine)


@pytest.mark.parametrize(("held", "ahead", "far_ahead"), [(FIRST, TRUSTED, USED), (TRUSTED, USED, DONE)])
def test_only_a_machine_that_is_locked_out_takes_keys_unasked(held, ahead, far_ahead):
    machine = booted(rotating(), held)
    record(machine, ahead)
    keys.take_if_locked_out(machine)
    assert keys.held() == held
    record(machine, far_ahead)
    with pytest.raises(Ended):
        keys.take_if_locked_out(machine)
    assert keys.held() == far_ahead


def test_each_stage_gives_a_master_its_files(pki):
    machine, seen = rotating(), []
    for machine.trust in (FIRST, TRUSTED, USED, DONE):
        issuing.renew(machine)
        served = certificates.read(pki / "apiserver.crt")
        assert certificates.is_issued_by(served, (pki / "signer").read_text())
        assert keys.public_half((pki / "apiserver.key").read_text()) == served.public_key()
        public_keys = (pki / "sa.pub").read_text().count("BEGIN")
        seen.append(((pki / "kubernetes-ca").read_text(), (pki / "signer").read_text(), public_keys, served))
    both = OLD_CA + NEW_CA
    assert [one[:3] for one in seen] == [
        (OLD_CA, OLD_CA, 1),
        (both, OLD_CA, 2),
        (both, NEW_CA, 2),
        (NEW_CA, NEW_CA, 1),
    ]
    first, trusted, used, done = (one[3] for one in seen)
    assert (first, used) == (trusted, done) and first.public_key() != used.public_key()


def test_a_key_and_a_certificate_that_a_crash_left_unmatched_are_made_again(pki):
    machine = rotating()
    issuing.renew(machine)
    (pki / "apiserver.key").write_text(certificates.key_pem(certificates.new_key()))
    issuing.renew(machine)
    served = certificates.read(pki / "apiserver.crt")
    assert keys.public_half((pki / "apiserver.key").read_text()) == served.public_key()


def test_a_machine_has_not_switched_while_its_kubelet_has_a_certificate_of_the_old_ca(pki):
    machine, profile = rotating(), certificates.kubelet_client("node")
    machine.trust = USED
    issuing.renew(machine)
    (pki / "kubelet").mkdir()
    for name, stage in (("kubernetes", Stage.TRUSTED), ("kubernetes-1", Stage.USED)):
        pem = certificates.sign(profile, certificates.new_key().public_key(), *authority(name))
        (pki / "kubelet/kubelet-server-current.pem").write_text(pem)
        assert issuing.trust_in_effect(machine).authorities.stage is stage


@pytest.mark.parametrize(("trust", "first"), [(FIRST, "keelson"), (TRUSTED, "keelson"), (DONE, "keelson-1")])
def test_one_key_encrypts_and_every_key_decrypts(trust, first):
    machine, inherited = rotating(), SecretsKey("keelson", "another cluster's")
    machine.trust = trust
    machine.bucket.write(layout.INHERITED_KEYS + inherited.file_name, vars(inherited))
    found = keys.secrets_keys(machine)
    assert found[0] == SecretsKey(first, f"secret-{trust.secrets_key.used}")
    assert {key.secret for key in found} == {"secret-0", "secret-1", inherited.secret}


def test_a_switch_of_the_cas_alone_restarts_no_api_server():
    machine, read = rotating(), []
    for trust in (FIRST, TRUSTED, USED, DONE):
        machine.trust = Trust(trust.authorities)
        read.append(json.dumps(static_pods._read_once(machine)[static_pods.API_SERVER]))
    assert read[1] == read[2] and len(set(read)) == 3


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def test_a_restored_cluster_forgets_what_the_retired_keys_vouched_for(api, monkeypatch):
    machine = rotating()
    machine.trust = DONE
    old_token = base64.urlsafe_b64encode(b'{"kid": "old"}').decode().rstrip("=") + ".claims.signature"
    old_join = {"metadata": {"name": "old"}, "data": {"auth-extra-groups": encoded(layout.JOIN_GROUP)}}
    users_join = {"metadata": {"name": "users"}, "data": {}}
    tokens = {"ci": {"token": encoded(old_token)}, "empty": {}, "nonsense": {"token": encoded("?")}}
    pods = {"web": ["ReplicaSet"], "batch": ["Job"], "static": ["Node"], "bare": []}
    lists = {
        retiring.AUTHENTICATION: {"data": {"client-ca-file": OLD_CA + NEW_CA}},
        retiring.ROOT_AUTHORITIES: {
            "items": [{"metadata": {"namespace": "shop"}, "data": {"ca.crt": NEW_CA}}]
        },
        retiring.LEGACY_TOKENS: {
            "items": [{"metadata": {"namespace": "shop", "name": n}, "data": d} for n, d in tokens.items()]
        },
        f"{join_token.SECRETS}?fieldSelector=type%3D{join_token.TOKEN_TYPE}": {
            "items": [old_join, users_join]
        },
        "/api/v1/pods?resourceVersion=0": {
            "items": [
                {
                    "metadata": {
                        "namespace": "shop",
                        "name": n,
                        "ownerReferences": [{"kind": k} for k in kinds],
                    },
                    "spec": {"nodeName": "node"},
                }
                for n, kinds in pods.items()
            ]
        },
    }
    sent = {}
    monkeypatch.setattr(api, "get", lists.get)
    monkeypatch.setattr(
        api, "send", lambda method, path, body=None, tolerate=(): sent.update({(method, path): body})
    )
    assert retiring.forget_all(machine, is_restored=True) == ["shop/ci"]
    assert [path for method, path in sent if method == "DELETE"] == [
        "/api/v1/namespaces/shop/pods/web",
        f"{join_token.SECRETS}/old",
    ]
    trusted = sent["PATCH", retiring.AUTHENTICATION]["data"]["client-ca-file"]
    assert x509.load_pem_x509_certificates(trusted.encode()) == x509.load_pem_x509_certificates(
        NEW_CA.encode()
    )
    assert sent["PATCH", "/api/v1/namespaces/shop/secrets/ci"] == {"data": {"token": None}}
    assert sent["POST", kube.CONFIG_MAPS] == {"metadata": {"name": retiring.REWRITE}}
