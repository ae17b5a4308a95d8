"""The settings of Kubernetes' own programs: the control plane, kube-proxy and CoreDNS."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from ..readers import component_fields, values
from ..readers.secrets import config_file
from . import fields
from .effects import in_place, restarts, section, setting
from .fields import Settings, or_empty

KUBE_PROXY_UPDATED = "kube-proxy's config is updated."
_UPDATES_KUBE_PROXY = in_place(KUBE_PROXY_UPDATED)
_UPDATES_DNS = in_place("CoreDNS's pods are replaced, one at a time.")


class ComponentSpec(Settings):
    extra_args: fields.Flags = setting("More flags, by name without dashes.", restarts(), default={})
    feature_gates: fields.Gates = setting(
        "Feature gates that override the cluster's.", restarts(), default={}
    )
    config_files: Annotated[dict[str, Any], BeforeValidator(values.map_of(config_file))] = setting(
        "Files by the flag that names them: the text, the YAML document, or {secret: NAME}.",
        restarts(),
        default={},
    )


class KubeProxyMetricsSpec(Settings):
    enabled: fields.Switch = setting(
        "Serve metrics to nodes and pods, on port 10249.", _UPDATES_KUBE_PROXY, default=False
    )


class KubeProxySpec(Settings):
    metrics: KubeProxyMetricsSpec = section(KubeProxyMetricsSpec, "kube-proxy's metrics.")
    feature_gates: fields.Gates = setting(
        "Feature gates that override the cluster's.", _UPDATES_KUBE_PROXY, default={}
    )
    config: Annotated[dict[str, Any], BeforeValidator(component_fields.kube_proxy_config)] = setting(
        "KubeProxyConfiguration's clientConnection, configSyncPeriod, conntrack, logging, nftables and "
        "nodePortAddresses.",
        _UPDATES_KUBE_PROXY,
        default={},
    )
    resources: fields.Resources = setting(
        "Requests and limits, merged over Keelson's.", _UPDATES_KUBE_PROXY, default={}
    )


class CoreDnsSpec(Settings):
    replicas: fields.OptionalWhole = setting(
        "How many pods. Unset: 2 at first, and then as you or an autoscaler scale it.",
        in_place("CoreDNS is scaled."),
        default=None,
        ge=1,
        le=1000,
    )
    resources: fields.Resources = setting(
        "Requests and limits, merged over Keelson's.", _UPDATES_DNS, default={}
    )
    stub_domains: Annotated[
        dict[str, list[str]], BeforeValidator(values.dotted_map_of(component_fields.stub_domain))
    ] = setting("Name servers, by the domain that they answer for.", _UPDATES_DNS, default={})
    upstreams: Annotated[list[str], or_empty(component_fields.name_servers)] = setting(
        "Name servers for every other name. Unset: the node's.", _UPDATES_DNS, default=[]
    )
