"""Checks a volume's type, speed and KMS key against EBS's limits. `disk` has CreateVolume's field names."""

from typing import Any

from moto.core.exceptions import ServiceException

from . import kms

# By type: the least IOPS, the most, and the most for each GiB.
_IOPS = {"gp3": (3000, 80_000, 500), "io1": (100, 64_000, 50), "io2": (100, 256_000, 1000)}
_GP3_IOPS, _GP3_THROUGHPUT, _GP3_MOST_THROUGHPUT = 3000, 125, 2000


def check(disk: Any, size: int, region: str) -> None:
    kind, iops, throughput = disk.get("VolumeType", "gp2"), disk.get("Iops"), disk.get("Throughput")
    if iops and kind not in _IOPS:
        raise _invalid(f"The parameter iops is not supported for {kind} volumes.")
    if throughput and kind != "gp3":
        raise _invalid(f"The parameter throughput is not supported for {kind} volumes.")
    if not iops and kind in ("io1", "io2"):
        raise _invalid(f"The parameter iops must be specified for {kind} volumes.")
    if iops:
        least, most, per_gib = _IOPS[kind]
        most = max(least, min(most, size * per_gib))
        if not least <= iops <= most:
            raise _invalid(f"A {kind} volume of {size} GiB takes from {least} to {most} IOPS, not {iops}.")
    most = min(_GP3_MOST_THROUGHPUT, (iops or _GP3_IOPS) // 4)
    if throughput and not _GP3_THROUGHPUT <= throughput <= most:
        raise _invalid(f"With these IOPS, throughput is from {_GP3_THROUGHPUT} to {most}, not {throughput}.")
    if disk.get("KmsKeyId") and not disk.get("Encrypted"):
        message = "The parameter KmsKeyId requires the parameter Encrypted to be set."
        raise ServiceException("InvalidParameterDependency", message)
    kms.expect(disk.get("KmsKeyId"), region)


def throughput(disk: Any) -> Any:
    return disk.get("Throughput") or (_GP3_THROUGHPUT if disk.get("VolumeType") == "gp3" else None)


def _invalid(message: str) -> ServiceException:
    return ServiceException("InvalidParameterValue", message)
