"""Writes machines.json and regions.json from the descriptions of EC2 that moto ships.

Usage: python tools/machine_types.py
"""

from typing import Any

from moto.ec2.models.availability_zones_and_regions import RegionsAndZonesBackend
from moto.ec2.models.instance_types import INSTANCE_TYPES
from output import write_table

ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}


def row(description: dict[str, Any]) -> list[object] | None:
    """Return the fields of a MachineType, or None for a type that can't run Debian."""
    supported = description["ProcessorInfo"]["SupportedArchitectures"]
    architecture = next((ARCHITECTURES[name] for name in supported if name in ARCHITECTURES), None)
    if architecture is None:
        return None
    return [
        description["VCpuInfo"]["DefaultVCpus"],
        description["MemoryInfo"]["SizeInMiB"],
        architecture,
        description["BareMetal"] or description.get("Hypervisor") == "nitro",
        description["NetworkInfo"]["Ipv4AddressesPerInterface"],
    ]


def main() -> None:
    rows = {name: row(description) for name, description in sorted(INSTANCE_TYPES.items())}
    write_table("machines", {name: fields for name, fields in rows.items() if fields})
    regions = RegionsAndZonesBackend().zones
    write_table("regions", {region: len(zones) for region, zones in sorted(regions.items())})


if __name__ == "__main__":
    main()
