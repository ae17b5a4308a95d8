"""The one cluster that `make test` boots: the ha stack with production's settings, from `up` to `destroy`.

It runs those tests of the dev, ha and production clusters that need no `pulumi up` of their own, and one
roll. `make drills` runs the same tests on their own clusters. They run in the order of this file.
"""

import pytest

from tests.cluster import test_1_dev as of_dev
from tests.cluster import test_2_ha as of_ha
from tests.cluster import test_8_production as of_production
from tests.cluster.test_3_changes import MASTERS, change_max_pods

pytestmark = pytest.mark.machines


@pytest.fixture(scope="module")
def site(rehearsal):
    rehearsal.begin("ha")
    return of_production.prepare_account(rehearsal)


@pytest.fixture(scope="module")
def there_before(rehearsal, site):
    return rehearsal.status()["inventory"]


@pytest.fixture(scope="module")
def cluster(rehearsal, site, there_before):
    rehearsal.configure(**of_production.production_settings(rehearsal, site, "10.0.0.0/16"))
    rehearsal.up(kubelet={"kubeAPIQPS": 20}, timeouts={"destroySeconds": 5})
    return rehearsal


@pytest.fixture(scope="module")
def dev(cluster):
    """Give the shared cluster to the tests that ask for the dev cluster."""
    return cluster


aged = of_dev.aged

test_nodes_are_ready = of_dev.test_up_returns_with_every_node_ready
test_pods_reach_each_other = of_dev.test_a_pod_reaches_another_node_by_service_name_with_logs_and_exec
test_kubelet_setting = of_dev.test_a_kubelet_setting_reaches_the_node
test_second_up = of_dev.test_a_second_up_changes_nothing


def test_ha(cluster):
    of_ha.assert_highly_available(cluster)


test_etcd_is_closed_to_workers = of_dev.test_a_worker_cannot_connect_to_etcd
test_ca_keys_are_closed_to_workers = of_dev.test_a_worker_cannot_read_a_ca_key
test_a_worker_writes_only_its_status = of_dev.test_a_worker_cannot_write_another_nodes_status
test_a_worker_gets_only_its_certificate = of_dev.test_a_worker_cannot_get_a_certificate_in_another_nodes_name
test_credentials_are_closed_to_pods = of_dev.test_a_pod_cannot_get_the_nodes_credentials

test_secrets_are_encrypted = of_production.test_a_secret_is_ciphertext_in_etcd
test_audit_log = of_production.test_the_audit_log_records_a_request_and_no_secret
test_oidc = of_production.test_an_oidc_token_logs_in
test_short_lived_kubeconfig = of_production.test_a_short_lived_kubeconfig_logs_in_as_the_aws_identity
test_service_account_tokens = of_production.test_a_service_account_token_verifies_against_the_published_keys
test_group_policy = of_production.test_a_groups_own_policy_applies_but_never_opens_the_keys
test_machine_settings = of_production.test_machines_have_their_settings
test_ssh = of_production.test_ssh_answers_with_the_stacks_key
test_file_modes = of_production.test_files_with_credentials_are_roots_alone
test_ecr = of_production.test_a_node_pulls_from_ecr

test_certificates_renew = of_dev.test_certificates_renew_with_no_up
test_status = of_dev.test_status_shows_machines_members_a_scheduled_backup_and_the_expiry
test_defragmentation = of_dev.test_etcd_is_defragmented


def test_one_up_replaces_the_etcd_leader_and_a_worker_and_changes_the_other_in_place(cluster):
    leader, (replaced, kept) = cluster.etcd_leader(), cluster.machines()["nodes-workers"]
    named = [cluster.machine(leader), replaced]
    rolled = change_max_pods(cluster, "the leader replaced, and a kubelet change", replace=named)
    assert (rolled, kept in cluster.machines()["nodes-workers"]) == ({leader, "nodes-workers"}, True)
    for etcd in ("main", "events"):
        cluster.assert_etcd(etcd, *MASTERS)


test_spot_interruption = of_production.test_an_interruption_notice_drains_a_node
test_destroy = of_dev.test_destroy_names_what_is_foreign_and_then_leaves_only_the_backups
