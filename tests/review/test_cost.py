"""The monthly cost in a review, and the script that refreshes its prices."""

import importlib
import json

import boto3
import pytest
from botocore.stub import Stubber

from pulumi_keelson.review import cost
from tests.package.support import ROOT
from tests.review.support import DEDICATED, diff, run_diff, stack

PRICES = {
    "m6i.large": 0.1,
    "m6i.xlarge": 0.2,
    "EBS:VolumeUsage.gp3": 0.1,
    "EBS:VolumeUsage.io2": 0.2,
    "EBS:VolumeP-IOPS.gp3": 0.01,
    "EBS:VolumeP-IOPS.io2": 0.05,
    "EBS:VolumeP-IOPS.io2.tier2": 0.02,
    "NatGateway-Hours": 0.05,
    "LoadBalancerUsage": 0.02,
    "PublicIPv4:InUseAddress": 0.01,
}


@pytest.fixture(autouse=True)
def round_prices(monkeypatch):
    monkeypatch.setattr(cost, "table", lambda _: {"us-east-1": {"date": "2020-01-02", "usd": PRICES}})


def parts(tmp_path, edits):
    return diff(tmp_path, "", stack(edits))["cost"]["after"]["parts"]


def test_a_public_cluster_of_6_to_13_machines(tmp_path):
    assert parts(tmp_path, {"machines.rootVolumeSize": 100, "etcd.main.volumeSize": 50}) == {
        "machines": [6 * 73, 13 * 73],
        "disks": [6 * 10 + 3 * 5, 13 * 10 + 3 * 5],
        "load balancers": [14.6, 14.6],
        "public addresses": [65.7, 116.8],  # three are the load balancer's
    }


@pytest.mark.parametrize(("gateways", "count"), [("perZone", 3), ("single", 1)])
def test_nat_gateways_and_their_addresses(tmp_path, gateways, count):
    network = {"topology": "private", "natGateways": gateways}
    found = parts(tmp_path, {"network": network, "api.loadBalancer": "internal", **DEDICATED})
    assert found["NAT gateways"] == [36.5 * count] * 2
    assert found["public addresses"] == pytest.approx([7.3 * count] * 2)
    assert found["machines"] == [14 * 73, 21 * 73]


@pytest.mark.parametrize(
    ("kind", "iops", "more"), [("gp3", 3000, 10), ("gp3", 4000, 20), ("io2", 33000, 20 + 1600 + 20)]
)
def test_iops_are_paid_for_by_their_tiers(tmp_path, kind, iops, more):
    volume = {"size": 100, "type": kind, "iops": iops, "path": "/data"}
    with_it = parts(tmp_path, {"nodeGroups.batch.volumes.data": volume})["disks"][0]
    assert with_it - parts(tmp_path, {})["disks"][0] == pytest.approx(more)


def test_an_unknown_price_is_said_to_be_so_and_so_are_the_region_and_date(tmp_path):
    text = run_diff(tmp_path, stack(), stack({"nodeGroups.batch.machineType": "c6i.large"})).stdout
    assert "**The price of `c6i.large` is unknown**" in text and "us-east-1 on 2020-01-02" in text


def test_the_script_reads_every_page_and_keeps_the_usages_that_are_billed(monkeypatch):
    def product(usage, price, unit="Hrs", **attributes):
        rate = {"unit": unit, "pricePerUnit": {"USD": price}}
        terms = {"OnDemand": {"term": {"priceDimensions": {"rate": rate}}}}
        return json.dumps({"product": {"attributes": {"usagetype": usage, **attributes}}, "terms": terms})

    monkeypatch.syspath_prepend(ROOT / "tools")
    script = importlib.import_module("prices")
    client = boto3.client("pricing", "us-east-1", aws_access_key_id="none", aws_secret_access_key="none")
    pages = [
        {
            "PriceList": [product("EU-BoxUsage:m6i.large", "0.107", instanceType="m6i.large")],
            "NextToken": "2",
        },
        {"PriceList": [product("EU-BoxUsage:x9.large", "0.000", instanceType="x9.large")]},
        {"PriceList": [product("EU-EBS:VolumeP-Throughput.gp3", "45.056", "GiBps-mo")]},
        {"PriceList": [product("EUC1-NatGateway-Hours", "0.05"), product("EU-NatGateway-Bytes", "0.04")]},
        *[{"PriceList": [product("EU-TS-LoadBalancerUsage", "0.005")]}] * (len(script.QUERIES) - 3),
    ]
    with Stubber(client) as stubber:
        for page in pages:
            stubber.add_response("get_products", page)
        found = dict(script.prices(client, "eu-west-1"))
    assert found == {"m6i.large": 0.107, "EBS:VolumeP-Throughput.gp3": 0.044, "NatGateway-Hours": 0.05}
