"""Certificates and the join token are replaced well before they expire."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage

from pulumi_keelson.agent.trust import certificates, issuing, join_token
from pulumi_keelson.protocol import layout
from tests.agent.fakes import FakeMachine, authority

MEMBER = certificates.etcd_member("master-0", "10.0.0.1")


def signed(profile):
    pem = certificates.sign(profile, certificates.new_key().public_key(), *authority(profile.authority))
    return x509.load_pem_x509_certificate(pem.encode())


def travel(monkeypatch, module, **delta):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(**delta)

    monkeypatch.setattr(module, "datetime", Later)


@pytest.mark.parametrize(("days", "current"), [(0, True), (243, True), (244, False), (400, False)])
def test_a_certificate_is_current_for_two_thirds_of_its_life(days, current):
    assert certificates.is_current(signed(MEMBER), MEMBER, datetime.now(UTC) + timedelta(days)) is current


@pytest.mark.parametrize(
    ("profile", "usages"),
    [
        (MEMBER, [Usage.SERVER_AUTH, Usage.CLIENT_AUTH]),
        (certificates.api_server(["*.example.com", "2001:db8::1"])[0], [Usage.SERVER_AUTH]),
        (certificates.AGENT, [Usage.CLIENT_AUTH]),
    ],
)
def test_a_certificate_is_fit_for_its_purpose_alone(profile, usages):
    certificate = signed(profile)
    assert list(certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) == usages
    assert not certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert certificates.is_current(certificate, profile, datetime.now(UTC))


@pytest.fixture
def renew(tmp_path, monkeypatch):
    """Renews a master's certificates, and returns the files that changed."""
    for module in (certificates, issuing):
        monkeypatch.setattr(module, "PKI", tmp_path)
    monkeypatch.setattr(
        issuing, "AUTHORITY_FILES", {name: tmp_path / f"{name}-ca" for name in layout.AUTHORITY_KEYS}
    )
    monkeypatch.setattr(issuing, "SIGNER", tmp_path / "signer")
    master = FakeMachine()
    master.bucket.client.put_object(
        master.bucket.name, layout.SERVICE_ACCOUNT_KEY, authority("sa")[1].encode()
    )

    def files():
        return {(str(file.relative_to(tmp_path)), file.read_text()) for file in tmp_path.rglob("*.*")}

    def changed(*names):
        for name in master.bucket.names(layout.API_NAMES):
            master.bucket.delete(layout.API_NAMES + name)
        for name in names:
            master.bucket.write(layout.API_NAMES + name, name)
        before = files()
        issuing.renew(master)
        return {name for name, _ in files() - before}

    return changed


def test_a_change_of_names_reissues_only_the_serving_certificate(renew, tmp_path):
    renew("old.example.com")
    assert renew("old.example.com") == set()
    assert renew("old.example.com", "new.example.com") == renew("new.example.com") == {"apiserver.crt"}
    served = x509.load_pem_x509_certificate((tmp_path / "apiserver.crt").read_bytes())
    assert certificates.hosts_of(served) == {"new.example.com", "10.0.0.1", "127.0.0.1"}


def test_age_renews_every_certificate_and_keeps_the_private_keys(renew, tmp_path, monkeypatch):
    issued = {name for name in renew() if name.endswith(".crt")}
    travel(monkeypatch, issuing, days=250)
    assert len(issued) == 8
    assert renew() == issued
    assert {file.stat().st_mode & 0o777 for file in tmp_path.rglob("*.key")} == {0o600}


def valid_tokens(api):
    held = [secret["stringData"] for secret in api.listed(join_token.SECRETS).values()]
    return [f"{data['token-id']}.{data['token-secret']}" for data in held]


def rotated(master):
    join_token.rotate(master)
    return master.bucket.read(layout.JOIN_TOKEN)["token"]


def test_the_join_token_changes_at_half_life_and_the_old_one_stays_valid(api, monkeypatch):
    master = FakeMachine()
    first = rotated(master)
    travel(monkeypatch, join_token, hours=11)
    assert rotated(master) == first
    travel(monkeypatch, join_token, hours=13)
    assert [first, rotated(master)] == valid_tokens(api)


def test_a_token_that_the_api_lost_is_published_again(api):
    master = FakeMachine()
    token = rotated(master)
    api.objects.clear()
    assert [rotated(master)] == valid_tokens(api) == [token]


def test_a_token_that_the_api_did_not_take_is_never_handed_out(api):
    def down(*arguments, **options):
        raise ConnectionError

    master, api.send = FakeMachine(), down
    with pytest.raises(ConnectionError):
        join_token.rotate(master)
    assert master.bucket.read(layout.JOIN_TOKEN) is None
