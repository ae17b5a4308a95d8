"""Imports kOps's instance groups as masters, API servers, etcd hosts and node groups."""

import re

from ..spec.findings import join
from .cloud_config import carry_cloud_config
from .components import carry_kubelet
from .draft import Draft
from .iam import carry_policies
from .ledger import Field, Kind, Location
from .machine_types import usable_type
from .manifest import InstanceGroup, Manifest
from .network import Layout
from .node_settings import carry_containerd, carry_volumes

_KOPS_NODE_VOLUME_GIB = 128
_GROUP_LABEL = "kops.k8s.io/instancegroup"
_SAME_NAMES = ("rootVolumeSize", "rootVolumeType", "rootVolumeIops", "rootVolumeThroughput")


def _carry_types(group: InstanceGroup, target: Location, draft: Draft) -> None:
    own = group.spec["machineType"]
    choices = [(name.strip(), own) for name in own.text().split(",") if name.strip()]
    mixed = group.spec["mixedInstancesPolicy"]["instances"].each() if group.role == "Node" else []
    if mixed:
        # The policy's types override the group's own.
        if own.text() not in [item.text() for item in mixed]:
            own.omit("the types of mixedInstancesPolicy override it")
            choices = []
        choices += [(item.text(), item) for item in mixed]
    if not choices:
        own.note("is not set, so the machines have Keelson's default type")
    for index, (name, field) in enumerate(choices):
        usable = usable_type(name, field, serves_api=group.role in ("Master", "APIServer"))
        if index == 0 or group.role != "Node" or usable == draft.get((*target, "machineType")):
            draft.put((*target, "machineType"), usable, field)
        else:
            draft.add((*target, "otherMachineTypes"), usable, field)


def _carry_image(image: Field, target: Location, layout: Layout, draft: Draft) -> None:
    name = image.text().rpartition("/")[2]
    if name.startswith("debian-13-"):
        draft.put((*target, "image"), name, image)
    elif re.fullmatch(r"ami-[0-9a-f]+", image.text()) and layout.region == layout.old_region:
        draft.put((*target, "image"), name, image)
        image.note(
            "is kept, but must be built on Debian 13; if it isn't, remove the image setting", Kind.CHECK
        )
    else:
        image.omit("machines run the newest Debian 13 image instead", Kind.CHANGED)


def carry_machines(
    manifest: Manifest, layout: Layout, group: InstanceGroup, target: Location, draft: Draft
) -> None:
    """Import the settings that machines of every role have, such as type, image, disk, tags and IAM."""
    spec = group.spec
    _carry_types(group, target, draft)
    _carry_image(spec["image"], target, layout, draft)
    for key in _SAME_NAMES:
        draft.copy((*target, key), spec[key])
    if spec["rootVolumeEncryption"].boolean():
        spec["rootVolumeEncryption"].needs_no_setting("volumes are always encrypted")
    carry_kms_key(spec["rootVolumeEncryptionKey"], draft)
    if spec["instanceMetadata"]["httpTokens"].text() == "required":
        spec["instanceMetadata"]["httpTokens"].needs_no_setting("machines always require IMDSv2")
    if spec["instanceMetadata"]["httpPutResponseHopLimit"].integer(0) == 1:
        spec["instanceMetadata"]["httpPutResponseHopLimit"].needs_no_setting("the hop limit is always 1")
    if spec["associatePublicIp"].boolean(not layout.is_private) != layout.is_private:
        spec["associatePublicIp"].needs_no_setting("follows from network.topology")
    elif layout.is_private:
        spec["associatePublicIp"].omit("machines in private subnets have no public address")
    else:
        reason = "machines in public subnets do get public addresses; network.topology: private has none"
        spec["associatePublicIp"].omit(reason, Kind.CHECK)
    if draft.get("network.vpcId"):
        draft.copy_texts((*target, "securityGroups"), spec["additionalSecurityGroups"])
    else:
        spec["additionalSecurityGroups"].omit("security groups belong to a VPC, and this stack has a new one")
    draft.copy_map((*target, "tags"), spec["cloudLabels"])
    draft.copy((*target, "cpuCredits"), spec["cpuCredits"])
    carry_volumes(spec, target, draft)
    carry_policies(manifest, group.role, target, draft)
    carry_cloud_config(manifest, group, (*target, "cloudConfig"), draft)


def carry_kms_key(field: Field, draft: Draft) -> None:
    if field.text():
        draft.copy("security.kmsKeyArn", field)
        field.note("security.kmsKeyArn is one key for all of the cluster's volumes and buckets")


def _carry_node(
    manifest: Manifest, group: InstanceGroup, target: Location, is_alone: bool, draft: Draft
) -> None:
    # kOps merges the kubelet's own taints and labels into the group's.
    kubelets = (
        manifest.spec["masterKubelet" if group.role == "Master" else "kubelet"],
        group.spec["kubelet"],
    )
    labels: dict[str, Field] = {}
    for holder in (*kubelets, group.spec):
        labels |= holder["nodeLabels"].entries()
        draft.copy_texts((*target, "taints"), holder["taints"])
    for key, label in labels.items():
        if key == _GROUP_LABEL and not is_alone:
            label.omit("these groups become one, so their own names don't apply")
        else:
            draft.put((*target, "labels", key), label.text(), label)
    carry_containerd(group.spec["containerd"], target, draft)
    carry_kubelet(group.spec["kubelet"], (*target, "kubelet"), draft)


def merge_pool(groups: list[InstanceGroup], layout: Layout, count: int, name: str) -> None:
    """Report what changes when several kOps groups become one pool of `count` identical machines."""
    was_in = {subnet.zone for group in groups for subnet in layout.subnets_of(group)}
    shared = [
        {
            key: field.value
            for key, field in group.spec.entries().items()
            if key not in ("subnets", "nodeLabels")
        }
        for group in groups
    ]
    for group, settings in zip(groups, shared, strict=True):
        if settings != shared[0]:
            group.spec.note(
                f"differs from {groups[0].name}'s, and {name} share their settings: each gets all"
            )
        group.document["metadata"]["name"].needs_no_setting(f"{name} are numbered")
        group.spec["minSize"].use()
        if group.max_size != group.min_size:
            group.spec["maxSize"].omit(f"{name} have a fixed number, which is taken from minSize")
        group.spec["maxSize"].use()
        for subnet in group.spec["subnets"].each():
            subnet.use()
        if was_in != set(layout.zones[:count]):
            group.spec["subnets"].note(f"{name} are spread over the cluster's zones, in their order")


def quorum_size(count: int, most: int) -> int:
    """Round `count` up to an odd number, of at most `most`."""
    return min(count | 1, most)


def _has_own_etcd(manifest: Manifest) -> bool:
    """True if every etcd cluster has members on dedicated hosts, so that the masters hold no quorum."""
    hosts = {group.name for group in manifest.with_role("Etcd")}
    homes = [
        {member["instanceGroup"].text() for member in cluster["etcdMembers"].each()}
        for cluster in manifest.spec["etcdClusters"].each()
    ]
    return bool(homes) and all(names & hosts for names in homes)


def carry_control_plane(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    for role, name in (("Master", "masters"), ("APIServer", "apiServers")):
        groups = manifest.with_role(role)
        had = count = sum(group.min_size for group in groups)
        if (
            role == "Master"
            and (count := quorum_size(had, 5)) != had
            and _has_own_etcd(manifest)
            and 0 < had < 5
        ):
            count = had
        elif count != had:
            groups[0].spec["minSize"].note(f"there are {count} masters, not {had}: Keelson builds 1, 3 or 5")
        if not count:
            for group in groups:
                group.document.omit("has no machines")
            continue
        draft.put((name, "count"), count, *(group.spec["minSize"] for group in groups))
        merge_pool(groups, layout, count, name)
        for group in groups:
            carry_machines(manifest, layout, group, (name,), draft)
            _carry_node(manifest, group, (name,), len(groups) == 1, draft)
    # A group's own settings came first, and so they win.
    carry_kubelet(manifest.spec["masterKubelet"], ("masters", "kubelet"), draft)


def _carry_spot(spec: Field, target: Location, draft: Draft) -> None:
    policy, price = spec["mixedInstancesPolicy"], spec["maxPrice"]
    base, share = policy["onDemandBase"], policy["onDemandAboveBase"]
    # Under a mixed policy it is the share that decides, and AWS's default is all on demand.
    if share.integer(100) < 100 if policy else price:
        draft.put((*target, "enabled"), True, price, share)
        draft.copy((*target, "onDemandBase"), base)
        draft.copy((*target, "onDemandPercent"), share)
        draft.copy((*target, "maxPrice"), price)
        draft.copy((*target, "allocationStrategy"), policy["spotAllocationStrategy"])
    else:
        for field in (base, share, price):
            field.needs_no_setting("all of the group's machines are on demand")


def _carry_roll(manifest: Manifest, group: InstanceGroup, target: Location, draft: Draft) -> None:
    for key in ("maxSurge", "maxUnavailable"):
        draft.copy((*target, key), group.spec["rollingUpdate"][key] or manifest.spec["rollingUpdate"][key])
    if draft.get((*target, "maxSurge")) in (0, "0%") and draft.get((*target, "maxUnavailable")) is None:
        draft.put((*target, "maxUnavailable"), 1)


def _group_key(group: InstanceGroup, draft: Draft) -> str:
    taken = {key.lower() for key in ("masters", "apiServers", *(draft.get("nodeGroups") or {}))}
    key = stem = re.sub(r"[^A-Za-z0-9_-]", "-", group.name)[:63].strip("-_") or "nodes"
    number = 1
    while key.lower() in taken:
        number += 1
        key = f"{stem[:58]}-{number}"
    if key != group.name:
        group.document["metadata"]["name"].note(f"can't name a node group; it is {join('nodeGroups', key)}")
    return key


def carry_node_groups(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    for group in manifest.with_role("Node"):
        spec, target = group.spec, ("nodeGroups", _group_key(group, draft))
        draft.put((*target, "minSize"), group.min_size, spec["minSize"])
        draft.put((*target, "maxSize"), group.max_size, spec["maxSize"])
        zones = sorted({subnet.zone for subnet in layout.subnets_of(group)})
        for subnet in spec["subnets"].each():
            subnet.use()
        if zones != sorted(layout.zones):
            draft.put((*target, "zones"), zones, spec["subnets"])
        if spec["manager"].text() in ("", "CloudGroup"):
            spec["manager"].use()
        else:
            spec["manager"].omit(
                "the group is an auto-scaling group; check its types and sizes", Kind.CHANGED
            )
        carry_machines(manifest, layout, group, target, draft)
        if not spec["rootVolumeSize"]:
            draft.put((*target, "rootVolumeSize"), _KOPS_NODE_VOLUME_GIB)
        _carry_spot(spec, (*target, "spot"), draft)
        _carry_roll(manifest, group, target, draft)
        _carry_node(manifest, group, target, True, draft)
