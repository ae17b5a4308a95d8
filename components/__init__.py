"""Keelson: self-managed Kubernetes clusters on AWS.

The names below are imported on first use, so that the `keelson` command starts without Pulumi.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api_endpoint import ApiEndpoint as ApiEndpoint
    from .cluster import Cluster as Cluster
    from .etcd import EtcdCluster as EtcdCluster
    from .masters import ApiServers as ApiServers
    from .masters import Masters as Masters
    from .network import Network as Network
    from .node_group import NodeGroup as NodeGroup
    from .operations.access import AssumedRole as AssumedRole
    from .operations.access import AwsAccess as AwsAccess
    from .service_accounts import ServiceAccountRole as ServiceAccountRole
    from .service_accounts import ServiceAccountRoleArgs as ServiceAccountRoleArgs
    from .spec.machine_model import ApiServersSpec as ApiServersSpec
    from .spec.machine_model import EtcdClusterSpec as EtcdClusterSpec
    from .spec.machine_model import EtcdSpec as EtcdSpec
    from .spec.machine_model import EventsEtcdSpec as EventsEtcdSpec
    from .spec.machine_model import MastersSpec as MastersSpec
    from .spec.machine_model import NodeGroupSpec as NodeGroupSpec
    from .spec.machine_model import Taint as Taint
    from .spec.model import ClusterSpec as ClusterSpec
    from .spec.network_model import ApiSpec as ApiSpec
    from .spec.network_model import NetworkSpec as NetworkSpec
    from .spec.software_model import AddonSpec as AddonSpec
    from .spec.software_model import AddonsSpec as AddonsSpec
    from .spec.trust_model import IamSpec as IamSpec
    from .stack import ClusterArgs as ClusterArgs
    from .stack import load_stack as load_stack

_MODULES = {
    "AddonSpec": "spec.software_model",
    "AddonsSpec": "spec.software_model",
    "ApiEndpoint": "api_endpoint",
    "ApiServers": "masters",
    "ApiServersSpec": "spec.machine_model",
    "ApiSpec": "spec.network_model",
    "AssumedRole": "operations.access",
    "AwsAccess": "operations.access",
    "Cluster": "cluster",
    "ClusterArgs": "stack",
    "ClusterSpec": "spec.model",
    "EtcdCluster": "etcd",
    "EtcdClusterSpec": "spec.machine_model",
    "EtcdSpec": "spec.machine_model",
    "EventsEtcdSpec": "spec.machine_model",
    "IamSpec": "spec.trust_model",
    "Masters": "masters",
    "MastersSpec": "spec.machine_model",
    "Network": "network",
    "NetworkSpec": "spec.network_model",
    "NodeGroup": "node_group",
    "NodeGroupSpec": "spec.machine_model",
    "ServiceAccountRole": "service_accounts",
    "ServiceAccountRoleArgs": "service_accounts",
    "Taint": "spec.machine_model",
    "load_stack": "stack",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
