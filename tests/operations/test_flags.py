"""The guards against Pulumi's flags, and the repair of a state that has passed them by."""

import json
import sys
from dataclasses import asdict

import pytest
from cryptography.hazmat.primitives import serialization
from pulumi.output import UNKNOWN

from pulumi_keelson.agent.trust import certificates
from pulumi_keelson.operations import lookups, providers, state_repair
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.node_roll import NodeRoll
from pulumi_keelson.protocol import layout
from pulumi_keelson.render.keys import certificate_name, fingerprint, secrets_key
from tests.agent.fakes import aws_error
from tests.operations.simulation import World
from tests.operations.updates import monitor_of, provision, up
from tests.render.specs import NAMES, REGION
from tests.sandbox.aws_rig import OPERATOR, serving_the_sdk
from tests.sandbox.operator_rig import make_project, operating

INPUTS = {"location": asdict(NAMES), "access": {"accessKey": OPERATOR[0], "secretKey": OPERATOR[1]}}
SIGNER, SECRETS_SOURCE = certificates.new_key(), "-----BEGIN EC PRIVATE KEY-----\nsource"
KEYS = {name: f"the key {name}" for name in layout.AUTHORITY_KEYS.values()} | {
    layout.SERVICE_ACCOUNT_KEY: certificates.key_pem(SIGNER),
    layout.SECRETS_KEY: secrets_key(SECRETS_SOURCE),
}
CERTIFICATES = {name: f"the certificate {name}" for name in layout.AUTHORITY_KEYS}
IN_USE = KEYS | {certificate_name(name): text for name, text in CERTIFICATES.items()}
PRINTS = {name: fingerprint(text) for name, text in IN_USE.items()}
ENTRY = f"{layout.etcd_members('main')}master-0.json"


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.setattr(sys, "tracebacklimit", 1000, raising=False)  # a provider that fails lowers it
    with serving_the_sdk() as served:
        yield served


@pytest.fixture
def bucket(aws):
    made = lookups.connection_for(INPUTS).bucket
    made.client.create_bucket(Bucket=made.name, CreateBucketConfiguration={"LocationConstraint": REGION})
    for name, text in KEYS.items():
        made.client.put_object(Bucket=made.name, Key=name, Body=text.encode())
    made.write(layout.CLUSTER_CONFIG, {"authorities": CERTIFICATES})
    made.write(ENTRY, {"volumeId": aws.volume()})
    return made


def refusals(provider, old, new):
    olds, news = ({**INPUTS, "etcd": "main", provider.watched: one} if one else {} for one in (old, new))
    return [failure.reason for failure in provider.check(olds, news).failures]


@pytest.mark.parametrize("old", [PRINTS, None], ids=["a guard that was there", "a new or replaced guard"])
def test_a_key_that_differs_from_the_one_in_use_or_is_not_known_yet_is_refused(bucket, old):
    guard = providers.KeyGuardProvider()
    assert refusals(guard, old, PRINTS) == []
    for name in PRINTS:
        for new in ("another", UNKNOWN):
            (said,) = refusals(guard, old, PRINTS | {name: new})
            assert said.startswith(f"{name} would be replaced") and said.endswith("`keelson state repair`")


def test_a_key_that_the_bucket_has_lost_is_judged_by_the_state(bucket):
    bucket.delete(layout.SECRETS_KEY)
    assert refusals(providers.KeyGuardProvider(), PRINTS, PRINTS | {layout.SECRETS_KEY: UNKNOWN})


def test_a_preview_that_may_not_read_the_keys_judges_by_the_state(bucket, monkeypatch):
    def deny(key):
        raise aws_error("AccessDenied")

    monkeypatch.setattr(bucket, "text", deny)
    assert refusals(providers.KeyGuardProvider(), None, PRINTS) == []
    assert refusals(providers.KeyGuardProvider(), PRINTS, PRINTS | {layout.SECRETS_KEY: UNKNOWN})


def test_a_new_cluster_may_have_any_keys_and_volumes(aws):
    assert refusals(providers.KeyGuardProvider(), None, dict.fromkeys(PRINTS, UNKNOWN)) == []
    assert refusals(providers.VolumeGuardProvider(), None, {"master-0": UNKNOWN}) == []


def test_a_volume_may_be_replaced_only_once_it_is_gone(aws, bucket):
    guard, used = providers.VolumeGuardProvider(), {"master-0": bucket.read(ENTRY)["volumeId"]}
    assert refusals(guard, used, used | {"master-1": UNKNOWN}) == []
    assert "would be replaced by a blank volume" in refusals(guard, None, {"master-0": UNKNOWN})[0]
    bucket.delete(ENTRY)
    assert refusals(guard, used, {"master-0": aws.volume()})
    aws.ec2.delete_volume(VolumeId=used["master-0"])
    assert refusals(guard, used, {"master-0": UNKNOWN}) == []


def secret(value):
    return {
        "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270",
        "plaintext": json.dumps(value),
    }


def state_with_all_replaced(used_volume):
    def resource(kind, name, parent="pki", inputs=(), **outputs):
        urn = f"urn:pulumi:dev::shop::{kind}::{name}"
        return {"urn": urn, "type": kind, "parent": parent, "inputs": dict(inputs), "outputs": outputs}

    pki, wrong = resource("keelson:index:Pki", "c-pki", "cluster"), secret("wrong")
    tags = NAMES.tagged("master-0-etcd-main") | {layout.ETCD_TAG: "main"}
    volume = resource("aws:ebs/volume:Volume", "c-etcd", inputs={"tags": tags})
    parts = ["secrets", "service-account", "admin", *(f"{name}-ca" for name in CERTIFICATES)]
    return [
        resource(state_repair.GUARD, "c", "cluster", INPUTS | {"access": secret(INPUTS["access"])}),
        pki,
        *(
            resource(state_repair.KEY, f"c-pki-{part}", pki["urn"], privateKeyPem=wrong, publicKeyPem="wrong")
            for part in parts
        ),
        resource(
            state_repair.CERTIFICATE,
            "c-pki-etcd-ca",
            pki["urn"],
            {"privateKeyPem": wrong},
            privateKeyPem=wrong,
            certPem="wrong",
        ),
        volume | {"id": "vol-blank"},
        volume | {"id": used_volume, "delete": True},
    ]


def test_a_repair_puts_back_what_is_in_use_and_keeps_it_secret(bucket):
    used = bucket.read(ENTRY)["volumeId"]
    _, _, secrets, signer, admin, *_, etcd_key, certificate, live, doomed = state = state_with_all_replaced(
        used
    )
    assert len(state_repair.repair(state, lookups.connection_for)) == 7
    assert (
        secrets_key(json.loads(secrets["outputs"]["privateKeyPem"]["plaintext"])) == KEYS[layout.SECRETS_KEY]
    )
    assert (
        serialization.load_pem_public_key(signer["outputs"]["publicKeyPem"].encode()) == SIGNER.public_key()
    )
    key = secret(KEYS[layout.AUTHORITY_KEYS["etcd"]])
    assert (etcd_key["outputs"]["privateKeyPem"], admin["outputs"]["privateKeyPem"]) == (key, secret("wrong"))
    assert certificate["inputs"] == {"privateKeyPem": key}
    assert certificate["outputs"] == {"privateKeyPem": key, "certPem": CERTIFICATES["etcd"]}
    assert (live["id"], "delete" in live, doomed["id"], doomed["delete"]) == (used, False, "vol-blank", True)
    assert state_repair.repair(state, lookups.connection_for) == []


def test_a_repair_stops_at_what_it_cannot_put_back(bucket):
    state = state_with_all_replaced(bucket.read(ENTRY)["volumeId"])
    with pytest.raises(OperationFailed, match="The state has lost vol-"):
        state_repair.repair(state[:-1], lookups.connection_for)
    bucket.delete(layout.FIRST_KEYS[0])
    with pytest.raises(OperationFailed, match=r"Put it back from keys\.json"):
        state_repair.repair(state, lookups.connection_for)


def test_the_nodes_are_not_rolled_before_the_control_plane(clock):
    world = World(clock)
    up(world, {})
    with pytest.raises(OperationFailed, match=r"master-0.* is outdated. Run `pulumi up` with no --target"):
        NodeRoll(monitor_of(world, provision(world, {"masters": {"generation": 1}}))).run({})


# Subnets stand for masters, and the roll waits for a VPC whose tag EC2 refuses.
SHRINKING = """
    import pulumi, pulumi_aws as aws
    from pulumi_keelson.operations import providers, resources

    class Roll(providers._Provider):
        def act(self, olds, news):
            providers._rolled.append(news["location"])

    class Rolled(pulumi.dynamic.Resource, name="Roll"):
        pass

    config, place = pulumi.Config(), {"location": {"cluster": "shop"}}
    count, after = config.require_int("count"), pulumi.ResourceOptions
    first = aws.ec2.Vpc("first", cidr_block="10.0.0.0/16")
    masters = [aws.ec2.Subnet(f"m{n}", vpc_id=first.id, cidr_block=f"10.0.{n}.0/24") for n in range(count)]
    failing = aws.ec2.Vpc("failing", cidr_block="10.1.0.0/16", tags={"masters": f"just-{count}"})
    Rolled(Roll(), "roll", {**place, "count": count}, after(depends_on=[failing, *masters]))
    if config.require_bool("guarded"):
        resources.DeletionGuard(f"guard-{count}", place, after(depends_on=masters, deleted_with=first))
"""


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(("guarded", "kept"), [(False, 1), (True, 3)])
def test_continue_on_error_deletes_what_the_skipped_roll_needs_unless_it_is_guarded(tmp_path, guarded, kept):
    with operating(tmp_path) as operator:
        project = make_project(tmp_path / "shop", "shop", SHRINKING)

        def pulumi(*arguments, count, check=True):
            settings = ("--config", f"count={count}", "--config", f"guarded={guarded}")
            return operator.pulumi(*arguments, "--yes", "--skip-preview", *settings, cwd=project, check=check)

        def masters():
            subnets = operator.client("ec2").describe_subnets()["Subnets"]
            return sum(subnet["CidrBlock"].startswith("10.0.") for subnet in subnets)

        operator.pulumi("stack", "init", "dev", cwd=project)
        pulumi("up", count=3)
        operator.refused = b"just-1"
        said = pulumi("up", "--continue-on-error", count=1, check=False).stdout
        assert (masters(), "The rolls did not end in this update" in said) == (kept, guarded)
        if not guarded:
            return  # The roll now depends on what was deleted, and Pulumi refuses such a state.
        operator.refused = None
        pulumi("up", count=1)
        assert masters() == 1
        operator.pulumi("destroy", "--yes", cwd=project)
        assert masters() == 0
