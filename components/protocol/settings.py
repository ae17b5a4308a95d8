"""The settings that the agent reads from user data. render/difference.py says what a change of each needs."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class NodeSettings:
    kubernetes_version: str
    pause_image: str
    name_by: str  # ip, privateDns or instanceId
    prefix_count: int  # 0 when the pod network is not Keelson's
    vpc_cidr: str
    pulls_from_ecr: bool = False
    containerd_version: str | None = None  # None for Debian's package
    containerd: dict[str, Any] = field(default_factory=dict)  # settings of its CRI plugin
    registries: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    cluster: str
    region: str
    bucket: str
    group: str
    role: str
    architecture: str
    etcd_version: str | None  # None where no etcd tool is needed
    etcd_members: list[str]  # the clusters that this machine holds a member of
    etcd_remotes: dict[str, list[str]]  # by cluster, the members that its API server dials by name
    node: NodeSettings | None
    files_mirror: str | None = None
    ssm: bool = False
    encrypts_secrets: bool = False  # an API server can always read them
    changes_in_place: bool = False
    etcd_metrics: bool = False
    etcd_options: dict[str, Any] = field(default_factory=dict)
    proxy: dict[str, str] = field(default_factory=dict)  # environment variables
    volumes: dict[str, str] = field(default_factory=dict)  # where to mount each, by its device's name
    secrets: dict[str, str] = field(default_factory=dict)  # the version of each that it uses, by name
    secret_files: dict[str, dict[str, str]] = field(default_factory=dict)
    config_files: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)  # by program and name

    @property
    def is_master(self) -> bool:
        return self.role == "master"

    @property
    def runs_api_server(self) -> bool:
        return self.role in ("master", "api-server")


def read_settings(text: str) -> Settings:
    values = json.loads(text)
    return Settings(**values | {"node": values["node"] and NodeSettings(**values["node"])})
