"""Launches and ends instances as EC2 does.

moto ignores a template's interface, prefixes and profile, and a terminated instance keeps all it had.
"""

import base64
import binascii
from datetime import datetime
from typing import Any

from moto.core.exceptions import ServiceException
from moto.ec2.models import instances as moto_instances
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.utils import convert_tag_spec, parse_user_data, random_reservation_id

from . import defaults, disks, expected, interfaces, quotas
from .backends import backend, in_use, ledger
from .images import ROOT_DEVICE, ROOT_SIZE_GIB

_MAX_USER_DATA_BYTES = 16384


class NoCapacity(ServiceException):
    code = "InsufficientInstanceCapacity"


class Instance(moto_instances.Instance):
    """An EC2 instance. It has the name of moto's class, by which moto's serialiser finds its fields."""

    profile: Any = None
    public_key: str | None = None
    reboots = 0
    interrupted_at: datetime | None = None  # when a spot instance that has had its notice ends
    target_lifecycle_state: str | None = None  # set if it is in a group

    @property
    def role(self) -> Any:
        return self.profile.roles[0] if self.profile and self.profile.roles else None

    @property
    def private_ip(self) -> Any:
        return self.nics[0].private_ip_address if self.nics else None

    @property
    def public_ip(self) -> Any:
        return self.nics[0].public_ip if self.nics else None

    private_ip_address, public_ip_address = private_ip, public_ip

    @property
    def private_dns_name(self) -> str:
        return super().private_dns_name if self.nics else ""

    @property
    def security_groups(self) -> Any:
        """Return the security groups of the instance's network interface."""
        return self.nics[0]._group_set if getattr(self, "nics", None) else []

    @security_groups.setter
    def security_groups(self, groups: Any) -> None:
        if groups:
            self.nics[0]._group_set = groups

    def reboot(self) -> None:
        if not self.is_running():
            raise ServiceException("IncorrectState", f"The instance '{self.id}' is not running.")
        self.reboots += 1

    def terminate(self) -> moto_instances.InstanceState:
        """Start shutting down. The instance keeps its interface and volumes until `finish_terminating`."""
        previous = self._state
        if previous.name != "terminated":
            self._state = moto_instances.InstanceState("shutting-down", 32)
        return previous

    def finish_terminating(self) -> None:
        for interface in list(self.nics.values()):
            self.detach_eni(interface)
            if interface.delete_on_termination:
                interfaces.delete(interface)
        super().terminate()


def everything(ec2: Any) -> list[Any]:
    return [instance for reservation in ec2.reservations.values() for instance in reservation.instances]


def check_user_data(encoded: str) -> None:
    try:
        size = len(base64.b64decode(encoded, validate=True))
    except binascii.Error:
        raise ServiceException("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.") from None
    if size > _MAX_USER_DATA_BYTES:
        message = f"User data is limited to {_MAX_USER_DATA_BYTES} bytes"
        raise ServiceException("InvalidUserData.Malformed", message)


def primary_interface(data: Any) -> Any:
    """Return the settings of the instance's network interface, refusing more than one."""
    wanted = data.get("NetworkInterfaces") or [{"Groups": data.get("SecurityGroupIds", [])}]
    if len(wanted) > 1 or wanted[0].get("DeviceIndex", 0) != 0:
        raise ServiceException("NotEmulated", "The sandbox's instances have one interface, at index 0.")
    return wanted[0]


def check(ec2: Any, data: Any, subnet_id: str | None) -> None:
    """Refuse launch settings that EC2 would refuse in any subnet.

    `data` is shaped like a launch template's.
    """
    if not data.get("ImageId"):
        raise ServiceException("MissingParameter", "The request must contain the parameter ImageId")
    image, machine_type = ec2.describe_images(ami_ids=[data["ImageId"]])[0], data.get("InstanceType")
    if machine_type not in INSTANCE_TYPES:
        raise ServiceException("InvalidParameterValue", f"Invalid value '{machine_type}' for InstanceType.")
    if image.architecture not in INSTANCE_TYPES[machine_type]["ProcessorInfo"]["SupportedArchitectures"]:
        raise ServiceException(
            "InvalidParameterValue",
            f"The architecture of the instance type {machine_type} does not match "
            f"the architecture '{image.architecture}' of the specified AMI.",
        )
    check_user_data(data.get("UserData") or "")
    _profile(data)
    if _disks(data)[ROOT_DEVICE]["VolumeSize"] < ROOT_SIZE_GIB:
        message = f"The root volume is smaller than its snapshot, expect size >= {ROOT_SIZE_GIB}GB"
        raise ServiceException("InvalidBlockDeviceMapping", message)
    for disk in _disks(data).values():
        disks.check(disk, disk.get("VolumeSize", ROOT_SIZE_GIB), ec2.region_name)
    expected.key_pair(ec2, key_name := data.get("KeyName"))
    if key_name and key_name not in ec2.key_pairs:
        raise ServiceException("InvalidKeyPair.NotFound", f"The key pair '{key_name}' does not exist")
    _check_interface(ec2, data, subnet_id)


def _check_interface(ec2: Any, data: Any, subnet_id: str | None) -> None:
    settings, machine_type = primary_interface(data), data["InstanceType"]
    if data.get("NetworkInterfaces") and data.get("SecurityGroupIds"):
        message = "Network interfaces and an instance-level security groups may not be specified together"
        raise ServiceException("InvalidParameterCombination", message)
    if not settings.get("NetworkInterfaceId"):
        interfaces.check_fit(machine_type, 1, settings.get("Ipv4PrefixCount", 0))
        return
    if subnet_id or any(settings.get(key) for key in ("SubnetId", "Groups", "AssociatePublicIpAddress")):
        message = "A network interface ID may not be specified with a subnet, groups or a public address"
        raise ServiceException("InvalidParameterCombination", message)
    existing = ec2.get_network_interface(settings["NetworkInterfaceId"])
    interfaces.check_fit(machine_type, len(existing.private_ip_addresses), len(interfaces.prefixes(existing)))


def require_capacity(machine_type: str, count: int) -> None:
    """Raise EC2's error for a lack of capacity unless the host has room for `count` more machines."""
    if (host_shortage := ledger().host_shortage) is None:
        return
    existing = sum(each.state != "terminated" for ec2 in in_use("ec2") for each in everything(ec2))
    if reason := host_shortage(existing + count):
        ledger().refused_launches[machine_type] = reason
        raise NoCapacity(
            f"We currently do not have sufficient {machine_type} capacity in the Availability Zone "
            f"you requested. The sandbox's host has {reason}."
        )


def launch(ec2: Any, data: Any, subnet_id: str | None, zone: str | None) -> Any:
    """Start one instance, and return its reservation."""
    check(ec2, data, subnet_id)
    require_capacity(data["InstanceType"], 1)
    market, tags = (
        (data.get("InstanceMarketOptions") or {}).get("MarketType"),
        convert_tag_spec(data.get("TagSpecifications", [])),
    )
    running = [other for other in everything(ec2) if other.is_running()]
    quotas.check_launch(running, data["InstanceType"], is_spot=market == "spot")
    metadata_options = defaults.metadata_options(data, list(tags.get("instance", {})))
    interface = _take_interface(ec2, primary_interface(data), subnet_id, zone)
    ledger().refused_launches.clear()
    instance = Instance(  # type: ignore[abstract]
        ec2,
        data["ImageId"],
        parse_user_data(data.get("UserData")),
        [],
        instance_type=data["InstanceType"],
        region_name=ec2.region_name,
        placement=interface.availability_zone,
        key_name=data.get("KeyName"),
        lifecycle=market,
        metadata_options=metadata_options,
        nics=[{"DeviceIndex": 0, "NetworkInterfaceId": interface.id}],
    )
    if key_pair := ec2.key_pairs.get(data.get("KeyName")):
        material = key_pair.material_public
        instance.public_key = material.decode() if isinstance(material, bytes) else material
    if profile := _profile(data):
        instance.profile, instance.iam_instance_profile = profile, {"Arn": profile.arn, "Id": profile.id}
    reservation = moto_instances.Reservation(random_reservation_id(), ec2.account_id)
    reservation.instances.append(instance)
    ec2.reservations[reservation.id] = reservation

    instance.add_tags(tags.get("instance", {}))
    if not primary_interface(data).get("NetworkInterfaceId"):
        interface.add_tags(tags.get("network-interface", {}))
    for device, disk in _disks(data).items():
        volume = ec2.create_volume(
            disk.get("VolumeSize"),
            interface.availability_zone,
            snapshot_id=disk.get("SnapshotId"),
            encrypted=disk.get("Encrypted", False),
            kms_key_id=disk.get("KmsKeyId"),
            volume_type=disk.get("VolumeType"),
            iops=disk.get("Iops"),
            throughput=disks.throughput(disk),
        )
        volume.add_tags(tags.get("volume", {}))
        ec2.attach_volume(volume.id, instance.id, device, disk.get("DeleteOnTermination", True))
    return reservation


def _take_interface(ec2: Any, settings: Any, subnet_id: str | None, zone: str | None) -> Any:
    if interface_id := settings.get("NetworkInterfaceId"):
        interface = ec2.get_network_interface(interface_id)
        if interface.status == "in-use":
            raise ServiceException("InvalidNetworkInterface.InUse", f"Interface: [{interface_id}] in use.")
        if zone not in (None, interface.availability_zone):
            message = f"The network interface {interface_id} is not in the availability zone {zone}."
            raise ServiceException("InvalidParameterValue", message)
        interface.delete_on_termination = settings.get("DeleteOnTermination", False)
        return interface
    subnet_id = subnet_id or settings.get("SubnetId")
    subnet = ec2.get_subnet(subnet_id or ec2.get_default_subnets()[zone or f"{ec2.region_name}a"].id)
    interface = interfaces.create(subnet, settings)
    interface.delete_on_termination = settings.get("DeleteOnTermination", True)
    if settings.get("AssociatePublicIpAddress", subnet.map_public_ip_on_launch):
        interface.public_ip = interfaces.pick_public_address()
    return interface


def _disks(data: Any) -> dict[str, Any]:
    """Return the instance's disks by device name: the root disk, and any that the settings add."""
    named = {item["DeviceName"]: item["Ebs"] for item in data.get("BlockDeviceMappings", []) if "Ebs" in item}
    root = {"VolumeSize": ROOT_SIZE_GIB, "VolumeType": "gp3", **named.get(ROOT_DEVICE, {})}
    return named | {ROOT_DEVICE: root}


def _profile(data: Any) -> Any:
    wanted = data.get("IamInstanceProfile") or {}
    name = wanted.get("Name") or wanted.get("Arn")
    if not name:
        return None
    for profile in backend("iam").instance_profiles.values():
        if name in (profile.name, profile.arn):
            return profile
    message = f"Value ({name}) for parameter iamInstanceProfile is invalid. Invalid IAM Instance Profile name"
    raise ServiceException("InvalidParameterValue", message)
