"""Writes prices.json from AWS's Pricing API: machines, EBS, NAT gateways, load balancers and addresses.

Usage: python tools/prices.py REGION...

It needs credentials with pricing:GetProducts. Regions that are not named keep their prices.
"""

import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import boto3
from output import DATA, write_table

LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
    "licenseModel": "No License required",
}
QUERIES = [
    ("AmazonEC2", LINUX),
    *(
        ("AmazonEC2", {"productFamily": family})
        for family in ("Storage", "System Operation", "Provisioned Throughput")
    ),
    ("AmazonEC2", {"productFamily": "NAT Gateway"}),
    ("AWSELB", {"productFamily": "Load Balancer-Network"}),
    ("AmazonVPC", {"group": "VPCPublicIPv4Address"}),
]
# Outside us-east-1, a usage type begins with its region's code.
WANTED = re.compile(
    r"(?:[A-Z]{2,4}\d?-(?<!TS-))?"
    r"(EBS:Volume(?:Usage|P-IOPS|P-Throughput)\.(?:gp|io|pi)[\w.]+|NatGateway-Hours|LoadBalancerUsage|PublicIPv4:InUseAddress)"
)


def prices(client: Any, region: str) -> Iterator[tuple[str, float]]:
    for service, attributes in QUERIES:
        terms = attributes | {"regionCode": region, "locationType": "AWS Region"}
        filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
        for text in (
            client.get_paginator("get_products")
            .paginate(ServiceCode=service, Filters=filters)
            .search("PriceList")
        ):
            yield from priced(json.loads(text))


def priced(product: dict[str, Any]) -> Iterator[tuple[str, float]]:
    attributes = product["product"]["attributes"]
    usage = WANTED.fullmatch(attributes["usagetype"])
    name = usage[1] if usage else attributes.get("instanceType")
    for term in product["terms"].get("OnDemand", {}).values() if name else ():
        for rate in term["priceDimensions"].values():
            if price := float(rate["pricePerUnit"].get("USD", 0)):
                yield name, price / 1024 if rate["unit"].startswith("GiBps") else price


def main() -> None:
    client, table = boto3.client("pricing", "us-east-1"), json.loads((DATA / "prices.json").read_text())
    for region in sys.argv[1:]:
        if not (found := dict(sorted(prices(client, region)))):
            sys.exit(f"AWS lists no price in US dollars for {region}.")
        table[region] = {"date": f"{datetime.now(UTC):%Y-%m-%d}", "usd": found}
    write_table("prices", dict(sorted(table.items())), levels=3)


if __name__ == "__main__":
    main()
