"""AWS's names fit, differ, and never change."""

import re

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from pulumi_keelson.render.names import Names
from pulumi_keelson.spec.readers.names import MAX_CLUSTER_NAME, cluster_name
from pulumi_keelson.spec.topology import Role
from tests.render.specs import ACCOUNT, NAMES, REGION

LABELS = st.lists(st.text("ab0-", min_size=1, max_size=45), min_size=1, max_size=4)
CLUSTER_NAMES = LABELS.map(lambda labels: ".".join(label.strip("-") or "c" for label in labels))


@settings(derandomize=True, deadline=None, database=None)
@given(CLUSTER_NAMES)
@example("a" * 9 + "." + "b" * 9 + "-c")
@example("a" * 60 + "." + "b" * (MAX_CLUSTER_NAME - 61))
def test_any_cluster_name_gives_names_within_awss_limits(cluster):
    assume(len(cluster) <= MAX_CLUSTER_NAME)
    names = Names(cluster_name(cluster), REGION, ACCOUNT)
    limits = {names.bucket: 63, f"{names.bucket}-oidc": 63, f"{names.backup_bucket_prefix}{'0' * 26}": 63}
    limits |= {names.of(role): 64 for role in Role}
    limits |= {names.of(f"nodes-{'g' * 63}"): 128, names.of_balancer("pub-tcp"): 32}
    for name, limit in limits.items():
        assert re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name)
        assert len(name) <= limit
    assert len(names.kubernetes_tag) <= 128


def test_clusters_that_look_alike_get_different_names():
    alike = [Names(name, REGION, ACCOUNT) for name in ("a.b", "a-b", "x" * 30 + "1", "x" * 30 + "2")]
    alike += [Names("a.b", "us-east-1", ACCOUNT), Names("a.b", REGION, "2" * 12)]
    assert len({names.bucket for names in alike}) == len({names.of_balancer("pub") for names in alike}) == 6


def test_other_partitions_have_their_own_arns_and_hosts():
    names = Names("shop", "cn-north-1", ACCOUNT)
    assert names.arn("ec2", "volume/*") == f"arn:aws-cn:ec2:cn-north-1:{ACCOUNT}:volume/*"
    assert names.issuer.endswith(".amazonaws.com.cn")
    assert NAMES.arn("s3", "bucket") == "arn:aws:s3:::bucket"
