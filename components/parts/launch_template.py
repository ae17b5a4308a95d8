"""A group's launch template."""

import base64

import pulumi
import pulumi_aws as aws

from ..protocol import layout
from ..render.user_data import user_data, volumes_by_device
from ..spec.models.machines import VolumeSpec
from ..spec.topology import Group
from .outputs import as_input
from .shared import FixedAddress, SharedResources


def launch_template(
    shared: SharedResources,
    group: Group,
    address: FixedAddress | None,
    revision: pulumi.Output[str],
    opts: pulumi.ResourceOptions,
) -> aws.ec2.LaunchTemplate:
    names, image, tags = shared.names, shared.images.of(group), shared.tags(group)
    instance_tags: dict[str, pulumi.Input[str]] = {
        **tags,
        names.kubernetes_tag: "owned",
        layout.GROUP_TAG: group.name,
        layout.ROLE_TAG: str(group.role),
        layout.REVISION_TAG: revision,
    }
    tagged: list[aws.ec2.LaunchTemplateTagSpecificationArgsDict] = [
        {"resource_type": "instance", "tags": instance_tags},
        {"resource_type": "volume", "tags": tags},
    ]
    if not address:
        granted = {layout.PREFIXES_TAG: names.of(group.name)}
        tagged.append({"resource_type": "network-interface", "tags": tags | granted})
    encoded = shared.render(
        group, lambda spec: base64.b64encode(user_data(spec, group, names).encode()).decode()
    )
    machine = group.machine
    root = VolumeSpec.model_construct(
        size=machine.root_volume_size,
        type=machine.root_volume_type,
        iops=machine.root_volume_iops,
        throughput=machine.root_volume_throughput,
    )
    volumes = [(image.root_device, root), *volumes_by_device(group).items()]
    return aws.ec2.LaunchTemplate(
        f"{shared.name}-{group.name}",
        name=names.of(group.name),
        image_id=image.id,
        instance_type=group.machine.machine_type,
        key_name=shared.spec.access.ssh_key_name,
        iam_instance_profile={"arn": shared.roles.of(group).profile.arn},
        network_interfaces=[_interface(shared, group, address)],
        block_device_mappings=[
            aws.ec2.LaunchTemplateBlockDeviceMappingArgs(device_name=device, ebs=_volume(shared, volume))
            for device, volume in volumes
        ],
        credit_specification={"cpu_credits": machine.cpu_credits} if machine.cpu_credits else None,
        # With one hop, the token never reaches a pod that is off the host's network.
        metadata_options={
            "http_endpoint": "enabled",
            "http_tokens": "required",
            "http_put_response_hop_limit": 1,
            "instance_metadata_tags": "disabled",  # or the account's default may refuse a key with "/"
        },
        # It holds no secret, but in a preview it would be a page of base64. The roll shows the settings.
        user_data=pulumi.Output.secret(encoded),
        tag_specifications=tagged,
        tags=group.machine.tags | names.tags,
        opts=opts,
    )


def _interface(
    shared: SharedResources, group: Group, address: FixedAddress | None
) -> aws.ec2.LaunchTemplateNetworkInterfaceArgsDict:
    if address:
        return {"device_index": 0, "network_interface_id": address.interface.id}
    interface: aws.ec2.LaunchTemplateNetworkInterfaceArgsDict = {
        "device_index": 0,
        "security_groups": shared.security_groups(group),
        "associate_public_ip_address": str(shared.network.is_public).lower(),
        "delete_on_termination": "true",
    }
    if count := shared.prefix_count(group):
        interface["ipv4_prefix_count"] = count
    return interface


def _volume(shared: SharedResources, volume: VolumeSpec) -> aws.ec2.LaunchTemplateBlockDeviceMappingEbsArgs:
    return aws.ec2.LaunchTemplateBlockDeviceMappingEbsArgs(
        volume_size=volume.size,
        volume_type=volume.type,
        iops=volume.iops or 0,  # left out, the provider would keep the former value
        throughput=volume.throughput,
        encrypted="true",
        kms_key_id=as_input(shared.spec.security.kms_key_arn),
        delete_on_termination="true",
    )
