"""What the checks know of Keelson's own files, keys and accounts, held against what is rendered."""

import datetime
import random
from collections import Counter

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from pulumi_keelson.manifests import autoscaler, cloud_controller, ebs_csi
from pulumi_keelson.render import firewall, policies
from pulumi_keelson.render.audit import audit_policy
from pulumi_keelson.render.limits import ANY_ACCOUNT, all_errors
from pulumi_keelson.render.names import Names
from pulumi_keelson.render.user_data import user_data
from pulumi_keelson.spec.checks.access import OWN_RULES
from pulumi_keelson.spec.checks.iam import own_inline_characters
from pulumi_keelson.spec.checks.software import ADDON_ACCOUNTS
from pulumi_keelson.spec.findings import ConfigError
from pulumi_keelson.spec.readers.audit_rules import audit_rule
from pulumi_keelson.spec.readers.statements import policy_size
from pulumi_keelson.spec.topology import groups
from tests.spec.support import assert_verdict, findings, load

OIDC = {"issuerUrl": "https://id.example.com", "clientId": "k"}


def authority(last_year):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    start, end = datetime.datetime(2000, 1, 1), datetime.datetime(last_year, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end).sign(key, SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def test_an_authority_is_warned_of_once_all_its_certificates_have_expired():
    old, new = authority(2001), authority(2999)
    assert_verdict({"mirrors": {"certificateAuthority": old + new}}, "ok")
    assert_verdict({"mirrors": {"certificateAuthority": old}}, "warning mirrors.certificateAuthority: 2001")


def test_real_ssh_keys_are_taken():
    keys = [
        ed25519.Ed25519PrivateKey.generate(),
        ec.generate_private_key(ec.SECP384R1()),
        rsa.generate_private_key(65537, 2048),
    ]
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    lines = [key.public_key().public_bytes(*form).decode() + " a@b\n" for key in keys]
    assert_verdict({"access": {"ssm": True, "sshPublicKeys": lines}}, "ok")


def test_whatever_user_data_sets_is_refused_or_appended_to():
    pem = authority(2999)
    settings = {
        "access": {"oidc": OIDC | {"certificateAuthority": pem}},
        "security": {"auditLog": {"enabled": True}},
        "mirrors": {"packages": "http://mirror.example.com/debian", "certificateAuthority": pem},
    }
    spec = load(settings).spec
    own = yaml.safe_load(user_data(spec, groups(spec)[0], Names("shop", spec.region, ANY_ACCOUNT)))
    for file in own.pop("write_files"):
        theirs = {"masters": {"cloudConfig": {"write_files": [{"path": file["path"]}]}}}
        assert_verdict(theirs, "error masters.cloudConfig.write_files[0].path: written by Keelson")
    for key in own.keys() - {"runcmd", "bootcmd", "packages"}:
        errors, _ = findings(load, settings | {"masters": {"cloudConfig": {key: own[key]}}})
        assert {(error.path.split(".")[2], "Keelson" in error.message) for error in errors} == {(key, True)}


def test_keelsons_own_audit_rules_pass_unchanged():
    rules = audit_policy(load({}).spec.security.audit_log)["rules"]
    assert list(map(audit_rule, rules)) == rules


def test_the_add_ons_accounts_are_the_ones_that_have_roles():
    names = {cloud_controller.NAME, ebs_csi.CONTROLLER, autoscaler.NAME}
    assert set(ADDON_ACCOUNTS.values()) == names


FULLEST = {
    "clusterName": "a" * 63,
    "masters": {"count": 3},
    "network": {"plugin": "calico"},
    "etcd": {"events": {"enabled": True}},
    "apiServers": {"count": 1},
    "access": {"ssm": True},
    "iam": {"pullFromEcr": True},
    "security": {"kmsKeyArn": f"arn:aws:kms:eu-west-1:123456789012:key/{'a' * 36}"},
}


UPKEEP = [
    {},
    {"repair": {"enabled": True}},
    {"monitoring": {"cloudWatch": True}},
    {"backups": {"versioned": True}},
    {"backups": {"copyTo": f"s3://{'b' * 63}" + f"/{'f' * 40}" * 3}},
    {"security": FULLEST["security"] | {"auditLog": {"enabled": True, "keepInBucket": True}}},
]


@pytest.mark.parametrize("more", UPKEEP, ids=lambda more: "".join(more))
def test_keelsons_inline_policies_fit_the_room_kept_for_them(more):
    spec = load(FULLEST | more).spec
    names = Names(spec.cluster_name, "ap-southeast-1", ANY_ACCOUNT)
    for group in groups(spec):
        own = [policies.role_policy(spec, group, names)]
        own += [one for one in [policies.upkeep_policy(spec, group, names, "b" * 63)] if one["Statement"]]
        own += [
            policies.etcd_policy(cluster, group.role, names, "b" * 63, spec.security.kms_key_arn)
            for cluster in group.etcd
        ]
        assert sum(policy_size(policy["Statement"]) for policy in own) <= own_inline_characters(spec, group)


def test_keelsons_rules_fit_the_room_kept_for_them():
    counts = Counter(rule.target for rule in firewall.rules(load(FULLEST).spec))
    assert max(counts.values()) <= OWN_RULES


RICH = {
    "network": {
        "vpcId": "vpc-0123abcd",
        "cidr": "10.0.0.0/16",
        "topology": "private",
        "subnets": {"eu-west-1a": {"cidr": "10.0.0.0/20", "edgeCidr": "10.0.16.0/24"}},
    },
    "masters": {
        "cloudConfig": {"users": ["default"], "runcmd": [["a"]], "write_files": [{"path": "/a"}]},
        "iamStatements": [
            {"Effect": "Deny", "Action": ["*"], "Resource": "*", "Condition": {"Bool": {"a": 1}}}
        ],
        "tags": {"a": "b"},
    },
    "nodeGroups": {
        "web": {"zones": ["eu-west-1a"], "otherMachineTypes": ["m5.large"], "spot": {"enabled": True}}
    },
    "access": {"sshKeyName": "a", "sshCidrs": ["10.0.0.0/8"], "oidc": OIDC | {"adminGroups": ["a"]}},
    "security": {"auditLog": {"enabled": True, "rules": [{"level": "None", "resources": [{"group": ""}]}]}},
    "iam": {"serviceAccounts": {"a": {"iamPolicies": ["arn:aws:iam::aws:policy/A"]}}},
}
JUNK = [
    None,
    "",
    "a",
    "{",
    0,
    -1,
    1.5,
    True,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"": {}},
    "0.0.0.0/0",
    "10.0.0.0/32",
]


def spoiled(value, rng, depth=0):
    if not (value and isinstance(value, dict | list)) or (depth and rng.random() < 0.2):
        return rng.choice(JUNK)
    place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[place] = spoiled(value[place], rng, depth + 1)
    return copy


@pytest.mark.parametrize("seed", range(4))
def test_junk_in_any_place_gives_findings_and_no_traceback(seed):
    assert_verdict(RICH, "ok")
    rng, refused = random.Random(seed), 0
    for _ in range(15):
        try:
            load(spoiled(spoiled(RICH, rng), rng))
        except ConfigError as refusal:
            refused += bool(all_errors(refusal))
    assert refused > 7
