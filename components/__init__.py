"""Keelson: self-managed Kubernetes clusters on AWS.

The names below are imported on first use, so that the `keelson` command starts without Pulumi.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from .moved import MovedModules

if TYPE_CHECKING:
    from .api_endpoint import ApiEndpoint as ApiEndpoint
    from .cluster import Cluster as Cluster
    from .cluster_base import ClusterBase as ClusterBase
    from .etcd import EtcdCluster as EtcdCluster
    from .etcd import EtcdClusterArgs as EtcdClusterArgs
    from .masters import ApiServers as ApiServers
    from .masters import ApiServersArgs as ApiServersArgs
    from .masters import Masters as Masters
    from .masters import MastersArgs as MastersArgs
    from .network import Network as Network
    from .node_group import NodeGroup as NodeGroup
    from .node_group import NodeGroupArgs as NodeGroupArgs
    from .operations.access import AssumedRole as AssumedRole
    from .operations.access import AwsAccess as AwsAccess
    from .parts.stack import ClusterArgs as ClusterArgs
    from .parts.stack import load_stack as load_stack
    from .service_accounts import ServiceAccountRole as ServiceAccountRole
    from .service_accounts import ServiceAccountRoleArgs as ServiceAccountRoleArgs
    from .spec.models.cluster import ClusterSpec as ClusterSpec
    from .spec.models.etcd import EtcdClusterSpec as EtcdClusterSpec
    from .spec.models.etcd import EtcdSpec as EtcdSpec
    from .spec.models.etcd import EventsEtcdSpec as EventsEtcdSpec
    from .spec.models.machines import ApiServersSpec as ApiServersSpec
    from .spec.models.machines import MastersSpec as MastersSpec
    from .spec.models.machines import NodeGroupSpec as NodeGroupSpec
    from .spec.models.machines import Taint as Taint
    from .spec.models.network import ApiSpec as ApiSpec
    from .spec.models.network import NetworkSpec as NetworkSpec
    from .spec.models.software import AddonSpec as AddonSpec
    from .spec.models.software import AddonsSpec as AddonsSpec
    from .spec.models.trust import IamSpec as IamSpec

_MODULES = {
    "AddonSpec": "spec.models.software",
    "AddonsSpec": "spec.models.software",
    "ApiEndpoint": "api_endpoint",
    "ApiServers": "masters",
    "ApiServersSpec": "spec.models.machines",
    "ApiSpec": "spec.models.network",
    "AssumedRole": "operations.access",
    "AwsAccess": "operations.access",
    "ApiServersArgs": "masters",
    "Cluster": "cluster",
    "ClusterBase": "cluster_base",
    "ClusterArgs": "parts.stack",
    "ClusterSpec": "spec.models.cluster",
    "EtcdCluster": "etcd",
    "EtcdClusterArgs": "etcd",
    "EtcdClusterSpec": "spec.models.etcd",
    "EtcdSpec": "spec.models.etcd",
    "EventsEtcdSpec": "spec.models.etcd",
    "IamSpec": "spec.models.trust",
    "Masters": "masters",
    "MastersArgs": "masters",
    "MastersSpec": "spec.models.machines",
    "Network": "network",
    "NetworkSpec": "spec.models.network",
    "NodeGroup": "node_group",
    "NodeGroupArgs": "node_group",
    "NodeGroupSpec": "spec.models.machines",
    "ServiceAccountRole": "service_accounts",
    "ServiceAccountRoleArgs": "service_accounts",
    "Taint": "spec.models.machines",
    "load_stack": "parts.stack",
}

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
