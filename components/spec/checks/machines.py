"""Checks a group's machine types, image, root volume, security groups and cloud-config."""

import re
from decimal import Decimal
from typing import NamedTuple

from ..findings import Report, join
from ..machines import MachineType, machine_type, smallest
from ..models.cluster import ClusterSpec
from ..models.machines import NodeGroupSpec
from ..readers.tags import check_tags
from ..tables import table
from ..topology import API_ROLES, Group
from .unused import warn_unused

MAX_MACHINE_TYPES = 40  # in a mixed instances policy
MIN_SPOT_PRICE = Decimal("0.001")
OWN_SECURITY_GROUPS = 2
SECURITY_GROUP_QUOTA = 5  # of an interface, by default
MAX_SECURITY_GROUPS = 16  # with the quota at its highest


class Iops(NamedTuple):
    least: int
    most: int
    per_gib: int


_IOPS = {"gp3": Iops(3000, 80_000, 500), "io1": Iops(100, 64_000, 50), "io2": Iops(100, 256_000, 1000)}
_GP3_THROUGHPUT = (125, 2000)
_GP3_IOPS_PER_MIB = 4


def _check_type(spec: ClusterSpec, group: Group, machine: MachineType, path: str, report: Report) -> None:
    if not machine.nitro and group.etcd:
        report.error(
            path,
            f"{machine.name} is not a Nitro type, and etcd finds its volume by its NVMe name; try m6i.large",
        )
    elif not machine.nitro and spec.network.plugin == "vpc":
        message = f"{machine.name} is not a Nitro type, so it can't hold the vpc plugin's address prefixes"
        report.error(
            path, f"{message}; use one such as t3.medium, or another network.plugin", ["network.plugin"]
        )
    if group.role in API_ROLES and (machine.vcpus < 2 or machine.memory_mib < 2048):
        has = f"{machine.name} has {machine.vcpus} and {machine.memory_mib} MiB"
        report.error(
            path, f"the control plane needs 2 vCPUs and 2048 MiB of memory, and {has}; try t3.medium"
        )
    elif machine.memory_mib < 1024:
        report.warn(
            path, f"{machine.name} has {machine.memory_mib} MiB of memory, little more than the system needs"
        )


def _check_other_types(spec: ClusterSpec, group: Group, others: list[str], report: Report) -> None:
    main, main_path = machine_type(group.machine.machine_type), f"{group.path}.machineType"
    for index, other in enumerate(map(machine_type, others)):
        path = join(group.path, "otherMachineTypes", index)
        if other == main:
            report.warn(path, f"has no effect: {main.name} is the group's machineType", [main_path])
        elif other.architecture != main.architecture:
            message = f"{other.name} is {other.architecture}, and {main.name} is {main.architecture}"
            report.error(path, f"{message}; a group has one image, so make two groups", [main_path])
        else:
            _check_type(spec, group, other, path, report)
    if (count := len(group.machine_types)) > MAX_MACHINE_TYPES:
        message = f"the group has {count} types, and an auto-scaling group takes {MAX_MACHINE_TYPES}"
        report.error(f"{group.path}.otherMachineTypes", message)


def _check_spot(group: Group, machines: NodeGroupSpec, report: Report) -> None:
    spot, path = machines.spot, f"{group.path}.spot"
    if not spot.enabled:
        warn_unused(path, spot, "spot.enabled is false", f"{path}.enabled", report)
        return
    if spot.max_price and Decimal(spot.max_price) < MIN_SPOT_PRICE:
        report.error(f"{path}.maxPrice", f"must be at least {MIN_SPOT_PRICE}, not {spot.max_price}")
    if spot.on_demand_percent == 100:
        report.warn(f"{path}.onDemandPercent", "is 100, so no machine will be a spot instance")
    elif spot.on_demand_base >= group.max_size > 0:
        message = f"covers all of the group's {group.max_size} machines, so none will be a spot instance"
        report.warn(f"{path}.onDemandBase", message, [f"{group.path}.minSize", f"{group.path}.maxSize"])


def _check_image(group: Group, report: Report) -> None:
    named = re.search("amd64|arm64", group.machine.image or "")
    machine = machine_type(group.machine.machine_type)
    if named and named[0] != machine.architecture:
        message = f"is an {named[0]} image, and {machine.name} is {machine.architecture}; change one"
        report.error(f"{group.path}.image", message, [f"{group.path}.machineType"])


def _check_iops(group: Group, report: Report) -> None:
    machine, path = group.machine, f"{group.path}.rootVolumeIops"
    kind, iops, size = machine.root_volume_type, machine.root_volume_iops, machine.root_volume_size
    using = [f"{group.path}.rootVolumeType"]
    limits = _IOPS.get(kind)
    if iops is None:
        if kind in ("io1", "io2"):
            report.error(path, f"is required for an {kind} volume", using)
    elif limits is None:
        report.error(path, f"can't be set for {kind}, whose IOPS follow its size; use gp3", using)
    elif not limits.least <= iops <= limits.most:
        report.error(path, f"must be from {limits.least} to {limits.most} for {kind}, not {iops}", using)
    elif iops > size * limits.per_gib:
        message = f"{kind} allows {limits.per_gib} for each GiB, so {size * limits.per_gib} with {size} GiB"
        using.append(f"{group.path}.rootVolumeSize")
        report.error(path, f"{message}; lower it, or raise rootVolumeSize", using)
    elif iops > 32_000 and not smallest(group.machine_types).nitro:
        report.warn(path, "has no effect above 32000 on a type that is not Nitro", using)


def _check_throughput(group: Group, report: Report) -> None:
    machine, path = group.machine, f"{group.path}.rootVolumeThroughput"
    if (throughput := machine.root_volume_throughput) is None:
        return
    least, most = _GP3_THROUGHPUT
    needed = throughput * _GP3_IOPS_PER_MIB
    if machine.root_volume_type != "gp3":
        report.error(path, f"can be set only for gp3, not for {machine.root_volume_type}")
    elif not least <= throughput <= most:
        report.error(path, f"must be from {least} to {most} MiB/s, not {throughput}")
    elif needed > (machine.root_volume_iops or _IOPS["gp3"].least):
        message = f"{throughput} MiB/s needs {needed} IOPS; lower it, or raise rootVolumeIops"
        report.error(path, message, [f"{group.path}.rootVolumeIops"])


def _check_security_groups(spec: ClusterSpec, group: Group, report: Report) -> None:
    if not group.machine.security_groups:
        return
    path, count = f"{group.path}.securityGroups", len(group.machine.security_groups) + OWN_SECURITY_GROUPS
    if not spec.network.vpc_id:
        message = "a security group belongs to one VPC, and the cluster's is new; set network.vpcId"
        report.error(path, message, ["network.vpcId"])
    message = f"with Keelson's {OWN_SECURITY_GROUPS} that makes {count}, and an interface takes"
    if count > MAX_SECURITY_GROUPS:
        report.error(path, f"{message} at most {MAX_SECURITY_GROUPS}")
    elif count > SECURITY_GROUP_QUOTA:
        report.warn(path, f"{message} {SECURITY_GROUP_QUOTA} until the account's quota is raised")


def _check_cloud_config(spec: ClusterSpec, group: Group, report: Report) -> None:
    mirrors, config = spec.mirrors, group.machine.cloud_config
    if not config:
        return
    taken = {}
    if mirrors.packages or mirrors.security_packages:
        taken["apt"] = "mirrors.packages" if mirrors.packages else "mirrors.securityPackages"
    if mirrors.certificate_authority:
        taken |= dict.fromkeys(("ca_certs", "ca-certs"), "mirrors.certificateAuthority")
    is_debians = not (group.machine.image or "").startswith("ami-")
    for key in config:
        path = join(group.path, "cloudConfig", key)
        if key in taken:
            report.error(path, f"is set by Keelson from {taken[key]}; remove it, or use write_files")
        elif is_debians and not table("cloud_config")[key]["runs"]:
            message = "has no effect: Debian's cloud-init doesn't run the module that reads it"
            report.warn(path, message, [f"{group.path}.image"])
    has_keys = spec.access.ssh_key_name or spec.access.ssh_public_keys
    if has_keys and "default" not in config.get("users", ["default"]):
        message = "leaves out `default`, so there is no user admin for the SSH keys under access"
        report.warn(join(group.path, "cloudConfig", "users"), message)


def check_machines(spec: ClusterSpec, group: Group, report: Report) -> None:
    machine = group.machine
    _check_type(spec, group, machine_type(machine.machine_type), f"{group.path}.machineType", report)
    if isinstance(machine, NodeGroupSpec):
        _check_other_types(spec, group, machine.other_machine_types, report)
        _check_spot(group, machine, report)
    _check_image(group, report)
    _check_iops(group, report)
    _check_throughput(group, report)
    _check_security_groups(spec, group, report)
    _check_cloud_config(spec, group, report)
    check_tags(f"{group.path}.tags", machine.tags, spec.tags, report)
