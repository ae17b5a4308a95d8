"""Secrets, protection, what changes in place, and the names that lie in users' state."""

import base64
import json
import pickle

import pulumi
import pytest

from pulumi_keelson.protocol import layout
from pulumi_keelson.render.agent_archive import agent_archive
from tests.program.rig import PRIVATE_KEY, build, build_stack, in_the_clear, is_secret, run
from tests.render.specs import stack_config

WORKERS = {"minSize": 1, "maxSize": 2, "labels": {"team": "web"}}


def small(**workers):
    keys = {"aws:accessKey": "AKIAEXAMPLE", "aws:secretKey": "the operator's secret"}
    return build(network={"zones": 2}, nodeGroups={"workers": WORKERS | workers}, **keys)


def test_no_key_is_in_the_clear_or_in_user_data():
    program = small()
    holders = [resource for resource in program.resources if PRIVATE_KEY in str(resource.inputs)]
    assert {"BucketObjectv2", "ControlPlaneRoll", "NodeRoll"} <= {holder.kind for holder in holders}
    shown = str([in_the_clear(resource.marked_inputs) for resource in program.resources])
    given = "".join(machines.user_data for machines in program.machines.values())
    for secret in (PRIVATE_KEY, "the operator's secret"):
        assert secret not in shown
        assert secret not in given
    assert is_secret(program.one("kubernetes").marked_inputs["kubeconfig"])
    assert program.secret_outputs == {"kubeconfig"}


def test_machines_require_imdsv2_and_every_disk_is_encrypted():
    program = build_stack("prod")
    assert (len(program.machines), len(program.all("Volume"))) == (13, 6)
    for template in program.all("LaunchTemplate"):
        options = template["metadataOptions"]
        assert (options["httpTokens"], options["httpPutResponseHopLimit"]) == ("required", 1)
        assert [disk["ebs"]["encrypted"] for disk in template["blockDeviceMappings"]] == ["true"]
    assert all(volume["encrypted"] is True for volume in program.all("Volume"))


def needed_by(program, resource):
    by_urn, found, waiting = {other.urn: other for other in program.resources}, set(), [resource.urn]
    while waiting:
        if (urn := waiting.pop()) and urn not in found:
            found.add(urn)
            waiting += [*by_urn[urn].request.dependencies, by_urn[urn].request.parent]
    return found


def test_deletion_protection_stops_a_destroy_before_anything_goes():
    program = build_stack("prod")
    last = program.by_id["BucketObjectv2/cluster-store-state/built"]
    outlasting = needed_by(program, last)
    assert last.request.protect
    assert program.one("NodeRoll").urn in outlasting
    assert not {record.urn for record in program.all("Record") if record["type"] == "A"} & needed_by(
        program, program.one("NodeRoll")
    )
    assert [found for found in program.by_id.values() if found.urn not in outlasting] == []
    kept = ("Bucket", "Volume", "NetworkInterface", "LoadBalancer", "PrivateKey", "SelfSignedCert")
    assert all(found.request.protect for kind in kept for found in program.all(kind))
    removable = ("Group", "Role", "LaunchTemplate", "SecurityGroupIngressRule", "FirstVersions")
    assert not any(found.request.protect for kind in removable for found in program.all(kind))
    assert not any(found.request.protect for found in program.all("LocallySignedCert"))  # renewals replace
    assert not any(found.request.protect for found in build_stack("dev").resources)


def test_nothing_is_touched_before_the_guard_agrees():
    program = build_stack("prod")
    guard = program.one("Guard").urn
    assert [found for found in program.by_id.values() if guard not in needed_by(program, found)] == []


def test_backups_and_their_keys_outlive_the_cluster():
    program = build_stack("dev")
    kept = [resource for resource in program.resources if resource.request.retainOnDelete]
    assert [found.inputs.get("key", found.id) for found in kept] == [
        program.outputs["backupBucket"],
        agent_archive().key,  # a roll deletes it, once nothing needs it
        "keys.json",
    ]


def test_labels_taints_and_sizes_change_no_machine_and_add_no_resource():
    old = small()
    new = small(minSize=3, maxSize=100, labels={"team": "db"}, taints=["team=db:NoSchedule"])
    assert sorted(found.urn for found in old.resources) == sorted(found.urn for found in new.resources)
    changed = [found for found in new.by_id.values() if found.inputs != old.by_id[found.id].inputs]
    # The Deployment is CoreDNS, which comes to tolerate the taint of the only group.
    assert sorted(found.kind for found in changed) == [
        "BucketObjectv2",
        "Deployment",
        "Group",
        "Guard",
        "NodeRoll",
    ]
    config = json.loads(new.objects[layout.group_config("nodes-workers")])
    assert (config["labels"]["team"], config["taints"][0]["value"]) == ("db", "db")


def test_a_kubelet_setting_changes_only_its_groups_template_and_shows_in_the_roll():
    old, new = small(), small(kubelet={"maxPods": 60})
    changed = [
        name for name, m in new.machines.items() if m.template.inputs != old.machines[name].template.inputs
    ]
    assert changed == ["nodes-workers"]
    shown = [in_the_clear(p.one("NodeRoll").marked_inputs)["settings of workers"] for p in (old, new)]
    assert [settings["kubelet.maxPods"] for settings in shown] == [110, 60]
    before, after = (p.one("NodeRoll").marked_inputs for p in (old, new))
    differing = {key for key in before | after if before.get(key) != after.get(key)}
    assert differing == {"settings of workers", "revision of nodes-workers"}  # nothing nested, so few lines


def test_component_tokens_and_names_never_change():
    parts = [resource.request for resource in build_stack("prod").resources if not resource.request.custom]
    assert {part.name: part.type for part in parts if part.type != "pulumi:pulumi:Stack"} == {
        "cluster": "keelson:index:Cluster",
        "cluster-addons": "keelson:index:Addons",
        "cluster-addons-aws-cloud-controller-manager": "keelson:index:ServiceAccountRole",
        "cluster-addons-cluster-autoscaler": "keelson:index:ServiceAccountRole",
        "cluster-addons-ebs-csi-controller": "keelson:index:ServiceAccountRole",
        "cluster-alarms": "keelson:index:Alarms",
        "cluster-api": "keelson:index:ApiEndpoint",
        "cluster-api-servers": "keelson:index:ApiServers",
        "cluster-etcd-events": "keelson:index:EtcdCluster",
        "cluster-etcd-main": "keelson:index:EtcdCluster",
        "cluster-firewall": "keelson:index:Firewall",
        "cluster-images": "keelson:index:Images",
        "cluster-issuer": "keelson:index:Issuer",
        "cluster-masters": "keelson:index:Masters",
        "cluster-network": "keelson:index:Network",
        "cluster-nodes-batch": "keelson:index:NodeGroup",
        "cluster-nodes-general": "keelson:index:NodeGroup",
        "cluster-pki": "keelson:index:Pki",
        "cluster-roles": "keelson:index:Roles",
        "cluster-store": "keelson:index:Store",
    }


@pytest.mark.parametrize("kind", ["Guard", "ControlPlaneRoll", "NodeRoll", "FirstVersions", "Leftovers"])
def test_dynamic_providers_are_stored_by_a_path_that_never_changes(kind):
    resource = build_stack("dev").all(kind)[0]
    stored = base64.b64decode(resource["__provider"])
    provider = type(pickle.loads(stored))
    assert resource.request.type == f"pulumi-python:dynamic/keelson:{kind}"
    assert (provider.__module__, provider.__name__) == (
        "pulumi_keelson.operations.providers",
        f"{kind}Provider",
    )
    assert len(stored) < 200  # a reference, and none of its code


def test_bad_config_ends_the_program_with_every_error_and_no_traceback():
    values = stack_config(masters={"count": 2}, netwrok={}, nodeGroups={"web": {"minSize": 3, "maxSize": 1}})
    with pytest.raises(pulumi.RunError) as refusal:  # the one kind that Pulumi prints without a traceback
        run(values)
    paths = [line.strip().partition(":")[0] for line in str(refusal.value).splitlines()[1:]]
    assert sorted(paths) == ["masters.count", "netwrok", "nodeGroups.web.maxSize"]


def test_user_data_past_ec2s_limit_is_refused():
    sysctls = [f"net.core.setting_{index}" for index in range(800)]
    with pytest.raises(pulumi.RunError, match=r"nodeGroups\.workers: its user data comes to"):
        small(kubelet={"allowedUnsafeSysctls": sysctls})


def test_more_zones_than_the_account_has_are_refused():
    with pytest.raises(pulumi.RunError, match=r"network\.zones: asks for .* this account has eu-west-1a"):
        build(network={"zones": ["eu-west-1a", "eu-west-1f"]})


def test_a_provider_that_cant_sign_in_ends_the_program_with_no_traceback():
    with pytest.raises(pulumi.RunError, match="Could not sign in to AWS in us-test-1"):
        build(**{"aws:region": "us-test-1"})


def test_a_provider_of_another_region_is_refused():
    with pytest.raises(pulumi.RunError, match="the spec says us-east-1, but its AWS provider has"):
        build(**{"aws:region": "us-east-1"})
