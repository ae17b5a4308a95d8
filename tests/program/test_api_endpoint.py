"""The public name, in every combination, and the three kinds of certificate for it."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pulumi
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from pulumi_keelson import Cluster, ClusterArgs, load_stack
from pulumi_keelson.agent.trust import certificates
from pulumi_keelson.protocol import layout
from tests.program import audit
from tests.program.rig import BALANCER_HOST, PRIVATE_KEY, build, build_stack, in_the_clear, run
from tests.render.specs import ACCOUNT, REGION, stack_config

NAME = "api.example.com"


@pytest.fixture(scope="module")
def external():
    key, now = certificates.new_key(), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={NAME}")
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now + timedelta(days=1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), critical=False)
    chain = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    return {"api": {"publicName": NAME, "certificate": chain}, "apiCertificateKey": certificates.key_pem(key)}


@pytest.mark.parametrize("dns", ["public", "private", "none"])
@pytest.mark.parametrize("balancer", ["public", "internal", "none"])
def test_the_public_name_works_in_every_combination(balancer, dns):
    api = {"loadBalancer": balancer, "dns": dns, "zone": "example.com", "publicName": NAME}
    program = build(api=api, network={"zones": 1})
    assert NAME in program.under(layout.API_NAMES)
    assert urlsplit(program.kubeconfig_server["server"]).hostname == NAME
    assert program.outputs["apiEndpoint"] == program.kubeconfig_server["server"]
    assert audit.missing_paths(program) == []
    schemes = [found["internal"] for found in program.all("LoadBalancer")]
    assert schemes == {"public": [False], "internal": [True], "none": []}[balancer]

    address = program.machines["master-0"].address if dns == "private" else program.one("Eip")["publicIp"]
    if dns == "none":
        kind, value = ("A", address) if balancer == "none" else ("CNAME", BALANCER_HOST)
        assert program.outputs["apiRecord"] == {"name": NAME, "type": kind, "values": [value]}
        assert not [resource for resource in program.resources if "route53" in resource.request.type]
        return
    record = program.one("Record")
    assert (record["name"], record["zoneId"]) == (NAME, f"Z{dns.upper()}")
    assert "apiRecord" not in program.outputs
    assert len(program.all("ZoneAssociation")) == (dns == "private")
    if balancer == "none":
        assert record["records"] == [address]
    else:
        assert [alias["name"] for alias in record["aliases"]] == [BALANCER_HOST]


def assert_tls_ends_at_the_balancer(program, certificate):
    listeners = {listener["port"]: listener for listener in program.all("Listener")}
    assert (listeners[443]["protocol"], listeners[443]["certificateArn"]) == ("TLS", certificate)
    assert program.by_id[listeners[443]["defaultActions"][0]["targetGroupArn"]]["protocol"] == "TLS"
    assert urlsplit(program.outputs["apiEndpoint"]).port is None
    # A client certificate gets through only where nothing ends TLS on the way.
    for url in [program.kubeconfig_server["server"], *program.one("ControlPlaneRoll")["apiUrls"]]:
        assert listeners[urlsplit(url).port]["protocol"] == "TCP"


def test_a_certificate_by_arn():
    arn = f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/12345678-1234-1234-1234-123456789012"
    program = build(api={"publicName": NAME, "certificateArn": arn}, network={"zones": 1})
    assert_tls_ends_at_the_balancer(program, arn)
    assert program.all("Certificate") == []


def test_a_requested_certificate_is_validated_before_it_is_served():
    program = build_stack("prod")
    certificate, validation = program.one("Certificate"), program.one("CertificateValidation")
    assert_tls_ends_at_the_balancer(program, certificate["arn"])
    assert certificate["domainName"] == "api.prod.example.com"
    [proof] = [record for record in program.all("Record") if record["type"] == "CNAME"]
    assert (proof["records"], validation["validationRecordFqdns"]) == (["_proof.acm.aws."], [proof["name"]])
    [listener] = [found for found in program.all("Listener") if found["protocol"] == "TLS"]
    assert validation.urn in listener.request.dependencies


def test_an_external_certificate_is_served_by_sni_and_its_key_stays_secret(external):
    program = build(**external, network={"zones": 1})
    master, pem = program.machines["master-0"], layout.PUBLIC_CERTIFICATE_FILE
    assert master.api_flags["tls-sni-cert-key"] == f"{pem},{pem}:{NAME}"
    stored = program.objects[layout.PUBLIC_CERTIFICATE]
    assert stored == external["api"]["certificate"] + external["apiCertificateKey"]
    assert program.one("Listener")["protocol"] == "TCP"
    assert program.kubeconfig_server["tls-server-name"] in program.under(layout.API_NAMES).keys() - {NAME}
    assert PRIVATE_KEY not in master.user_data
    assert [
        found for found in program.resources if PRIVATE_KEY in str(in_the_clear(found.marked_inputs))
    ] == []


def test_a_program_that_gives_a_certificate_without_its_key_is_refused(external):
    """Its API servers would be told to load a file that no machine ever gets."""
    with pytest.raises(pulumi.RunError, match=r"api\.certificate"):
        run(stack_config(**external), lambda: Cluster("cluster", ClusterArgs(load_stack().spec)))
