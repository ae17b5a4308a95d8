"""Checks a group's machine types, image and security groups."""

import re
from decimal import Decimal

from ..findings import Report, join
from ..machines import MachineType, has_nvidia_gpu, is_burstable, machine_type
from ..models.cluster import ClusterSpec
from ..models.inheritance import inherited
from ..models.machines import MachineSpec, NodeGroupSpec
from ..readers.tags import check_tags
from ..topology import API_ROLES, NODE_ROLES, Group
from .unused import warn_unused

MAX_MACHINE_TYPES = 40  # in a mixed instances policy
MIN_SPOT_PRICE = Decimal("0.001")
OWN_SECURITY_GROUPS = 2
SECURITY_GROUP_QUOTA = 5  # of an interface, by default
MAX_SECURITY_GROUPS = 16  # with the quota at its highest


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


def _check_credits_and_gpus(group: Group, report: Report) -> None:
    machine, using = group.machine, [f"{group.path}.machineType", f"{group.path}.otherMachineTypes"]
    if machine.cpu_credits and (steady := [name for name in group.machine_types if not is_burstable(name)]):
        report.error(f"{group.path}.cpuCredits", f"is for burstable types, and {steady[0]} is none", using)
    is_prepared = (machine.image or "").startswith("ami-") or "nvidia" in str(machine.cloud_config).lower()
    gpus = list(filter(has_nvidia_gpu, group.machine_types))
    if gpus and group.role in NODE_ROLES and not is_prepared:
        message = f"{gpus[0]} has a GPU, which pods can't use: nothing installs its driver or runtime"
        using += [f"{group.path}.image", f"{group.path}.cloudConfig"]
        report.warn(f"{group.path}.machineType", f"{message}; see GPUs in docs/nodes.md", using)


def check_defaults(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    """Have findings about an inherited value name `machines`, and warn of a default that nothing takes."""
    aliases = {name: field.alias for name, field in MachineSpec.model_fields.items()}
    taken = {"image_version", "cloud_config", "iam_policies"}
    for group in pools if spec.machines.model_fields_set - taken else ():
        for name in inherited(spec.machines, group.machine):
            report.inherited[f"{group.path}.{aliases[name]}"] = f"machines.{aliases[name]}"
            taken.add(name)
    for name in sorted(spec.machines.model_fields_set - taken):
        if getattr(spec.machines, name) is not None:
            report.warn(f"machines.{aliases[name]}", "has no effect: no group takes this default")


def _check_security_groups(spec: ClusterSpec, group: Group, report: Report) -> None:
    if not group.machine.security_groups:
        return
    path, count = f"{group.path}.securityGroups", len(group.machine.security_groups) + OWN_SECURITY_GROUPS
    if not spec.network.vpc_id:
        message = "must be in the VPC that Keelson makes, so set them only after the first `pulumi up`"
        report.warn(path, message, ["network.vpcId"])
    message = f"with Keelson's {OWN_SECURITY_GROUPS} that makes {count}, and an interface takes"
    if count > MAX_SECURITY_GROUPS:
        report.error(path, f"{message} at most {MAX_SECURITY_GROUPS}")
    elif count > SECURITY_GROUP_QUOTA:
        report.warn(path, f"{message} {SECURITY_GROUP_QUOTA} until the account's quota is raised")


def check_machines(spec: ClusterSpec, group: Group, report: Report) -> None:
    machine = group.machine
    _check_type(spec, group, machine_type(machine.machine_type), f"{group.path}.machineType", report)
    if isinstance(machine, NodeGroupSpec):
        _check_other_types(spec, group, machine.other_machine_types, report)
        _check_spot(group, machine, report)
    _check_image(group, report)
    _check_credits_and_gpus(group, report)
    _check_security_groups(spec, group, report)
    check_tags(f"{group.path}.tags", machine.tags, spec.tags, report)
