"""Specs with add-ons, and their objects."""

from pulumi_keelson.manifests import catalog
from pulumi_keelson.manifests.addon import Site
from pulumi_keelson.manifests.cloud_controller import cloud_config
from tests.render.specs import ACCOUNT, NAMES, REGION, spec_of

KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab"
ALL = {
    name: {"enabled": True} for name in ("cloudController", "ebsCsi", "clusterAutoscaler", "metricsServer")
}
OIDC = {"issuerUrl": "https://login.example.com", "clientId": "shop", "adminGroups": ["ops", "sre"]}
FULL = {
    "addons": ALL,
    "security": {"kmsKeyArn": KEY},
    "access": {"oidc": OIDC},
    "tags": {"team": "web", "cost centre": "12"},
    "nodeGroups": {"workers": {"minSize": 1, "maxSize": 3}},
}


def full_spec(**settings):
    return spec_of(**FULL | settings)


def objects_of(spec):
    site = Site(spec, NAMES, cloud_config(spec, "vpc-0123abcd"))
    return catalog.cluster_objects(spec) + [
        item for addon in catalog.addons(spec) for item in addon.objects(site)
    ]


def pods_of(spec):
    workloads = [item for item in objects_of(spec) if item["apiVersion"] == "apps/v1"]
    return {item["metadata"]["name"]: item["spec"]["template"]["spec"] for item in workloads}


def one(spec, kind, name):
    (found,) = (item for item in objects_of(spec) if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return found
