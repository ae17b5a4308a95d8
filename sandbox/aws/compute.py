"""Corrects moto's EC2 calls on instances and volumes."""

import base64
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ec2.responses import EC2Response

from . import disks, instances
from .backends import Ledger
from .images import ROOT_SIZE_GIB
from .refusal import Refusal

_CONSOLE_BYTES = 64 * 1024


class Compute(EC2Response):
    ledger: Ledger

    def run_instances(self) -> Any:
        """Launch instances. The request's settings override those of its launch template."""
        self.error_on_dryrun()
        ec2, data = self.ec2_backend, dict(self.params)
        if template := data.get("LaunchTemplate"):
            data = ec2._get_template_from_args(template).data | data
        data.setdefault("InstanceType", "m1.small")
        if address := data.get("PrivateIpAddress"):
            settings = instances.primary_interface(data) | {"PrivateIpAddress": address}
            data |= {"NetworkInterfaces": [settings], "SecurityGroupIds": []}
        place = data.get("SubnetId"), self._get_param("Placement.AvailabilityZone")
        instances.check(ec2, data, place[0])
        try:
            instances.require_capacity(data["InstanceType"], data["MinCount"])
            reservation = instances.launch(ec2, data, *place)
        except instances.NoCapacity as error:
            raise Refusal(500, error.code, error.message) from None  # moto would answer 400
        with suppress(instances.NoCapacity):  # beyond MinCount, EC2 launches as many as it can
            for _ in range(data["MaxCount"] - 1):
                reservation.instances += ec2.reservations.pop(
                    instances.launch(ec2, data, *place).id
                ).instances
        return ActionResult(
            {"ReservationId": reservation.id, "OwnerId": ec2.account_id, "Instances": reservation.instances}
        )

    def describe_instances(self) -> Any:
        """While a zone is impaired, fail unless the call has ids and all of them are in other zones."""
        ids, impaired = self._get_param("InstanceIds", []), self.ledger.impaired_zones
        if impaired and (
            not ids or any(self.ec2_backend.get_instance(one).availability_zone in impaired for one in ids)
        ):
            raise Refusal(503, "Unavailable", "The server is overloaded and can't handle the request.")
        return super().describe_instances()

    def get_console_output(self) -> Any:
        """Return the last 64 KB that the machine wrote to its console."""
        instance = self.ec2_backend.get_instance(self._get_param("InstanceId"))
        output = base64.b64encode(self.ledger.console_output(instance.id).encode()[-_CONSOLE_BYTES:]).decode()
        return ActionResult({"InstanceId": instance.id, "Timestamp": datetime.now(UTC), "Output": output})

    def create_volume(self) -> Any:
        """Refuse a zone outside the region, and a type or speed that EBS doesn't offer."""
        zone = self._get_param("AvailabilityZone")
        if self.ec2_backend.get_zone_by_name(zone) is None:
            raise ServiceException("InvalidZone.NotFound", f"The zone '{zone}' does not exist.")
        disks.check(self.params, self._get_param("Size", ROOT_SIZE_GIB), self.region)
        self.params["Throughput"] = disks.throughput(self.params)
        return super().create_volume()

    def modify_volume(self) -> Any:
        """Refuse to shrink a volume."""
        volume = self.ec2_backend.get_volume(self._get_param("VolumeId"))
        if self._get_param("Size", volume.size) < volume.size:
            raise ServiceException("InvalidParameterValue", "New size cannot be smaller than existing size")
        return super().modify_volume()

    def create_tags(self) -> Any:
        self._check_tag_keys()
        return super().create_tags()

    def delete_tags(self) -> Any:
        self._check_tag_keys()
        return super().delete_tags()

    def _check_tag_keys(self) -> None:
        if any(tag["Key"].startswith("aws:") for tag in self._get_param("Tags", [])):
            message = "Tag keys starting with 'aws:' are reserved for internal use"
            raise ServiceException("InvalidParameterValue", message)

    def attach_volume(self) -> Any:
        """Refuse a volume that is attached already or lies in another zone. moto allows both."""
        volume = self.ec2_backend.get_volume(self._get_param("VolumeId"))
        instance = self.ec2_backend.get_instance(self._get_param("InstanceId"))
        device = self._get_param("Device")
        if instance.state not in ("running", "stopped"):
            raise ServiceException("IncorrectState", f"Instance '{instance.id}' is not 'running'.")
        if volume.availability_zone != instance.availability_zone:
            raise ServiceException(
                "InvalidVolume.ZoneMismatch",
                f"The volume '{volume.id}' is not in the same availability zone as instance '{instance.id}'",
            )
        if volume.attachment:
            raise ServiceException("VolumeInUse", f"{volume.id} is already attached to an instance")
        if device in instance.block_device_mapping:
            message = f"Invalid value '{device}' for unixDevice. Attachment point {device} is already in use"
            raise ServiceException("InvalidParameterValue", message)
        return super().attach_volume()
