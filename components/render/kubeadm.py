"""Builds kubeadm's ClusterConfiguration, from which a machine renders its static pods."""

from typing import Any

from ..protocol import layout, machine_files
from ..spec.models.cluster import ClusterSpec
from ..spec.models.trust import OidcSpec
from ..spec.secrets import control_plane_sections
from ..spec.topology import Group, Role, etcd_clusters, etcd_hosts
from ..spec.versions import component_gates
from . import config_files
from .audit import audit_flags, audit_volumes
from .ciphers import STRONG_CIPHERS
from .names import Names

# A network load balancer can take over 30 s to stop sending to a target that fails its check.
SHUTDOWN_DELAY = "40s"
# The CIS benchmark asks for these. extraArgs may override them.
HARDENED = {"profiling": "false"}


def remote_etcd_members(spec: ClusterSpec, group: Group) -> dict[str, list[str]]:
    """Return the members' names for each etcd cluster that the group's API server reaches remotely.

    If the machine hosts a member of a cluster, it uses that one alone, and the cluster is left out.
    """
    if group.role not in (Role.MASTER, Role.API_SERVER):
        return {}
    return {
        cluster: [host.name for host in etcd_hosts(spec, cluster)]
        for cluster in etcd_clusters(spec)
        if cluster not in group.etcd
    }


def etcd_endpoints(spec: ClusterSpec, group: Group, cluster: str) -> list[str]:
    members = remote_etcd_members(spec, group).get(cluster)
    hosts = map(layout.etcd_host_name, members) if members else ["127.0.0.1"]
    return [f"https://{host}:{layout.ETCD_CLIENT_PORTS[cluster]}" for host in hosts]


def oidc_flags(oidc: OidcSpec) -> dict[str, str]:
    flags = {
        "oidc-issuer-url": oidc.issuer_url,
        "oidc-client-id": oidc.client_id,
        "oidc-username-claim": oidc.username_claim,
        "oidc-username-prefix": oidc.username_prefix,
        "oidc-groups-claim": oidc.groups_claim,
        "oidc-groups-prefix": oidc.group_name(""),
        "oidc-ca-file": oidc.certificate_authority and machine_files.OIDC_AUTHORITY,
    }
    return {flag: value for flag, value in flags.items() if value}


def api_server_flags(spec: ClusterSpec, group: Group, names: Names) -> dict[str, str]:
    own = spec.kube_api_server.extra_args
    # A flag replaces kubeadm's value, and that is NodeRestriction.
    plugins = dict.fromkeys(
        ["NodeRestriction", *filter(None, own.get("enable-admission-plugins", "").split(","))]
    )
    defaults = HARDENED | {"tls-cipher-suites": ",".join(STRONG_CIPHERS)}
    flags = (
        defaults
        | own
        | {
            "encryption-provider-config": layout.ENCRYPTION_CONFIG_FILE,
            "enable-admission-plugins": ",".join(plugins),
            "kubelet-certificate-authority": f"{layout.PKI}/ca.crt",
            "service-account-issuer": names.issuer,
            "shutdown-delay-duration": SHUTDOWN_DELAY,
        }
    )
    # Without it, open watches hold a stopping API server for a whole minute.
    flags.setdefault("shutdown-watch-termination-grace-period", "5s")
    if spec.etcd.events.enabled:
        flags["etcd-servers-overrides"] = "/events#" + ";".join(etcd_endpoints(spec, group, "events"))
    if spec.api.certificate:
        pem = layout.PUBLIC_CERTIFICATE_FILE
        flags["tls-sni-cert-key"] = f"{pem},{pem}:{spec.api.public_name}"
    if spec.security.audit_log.enabled:
        flags |= audit_flags(spec.security.audit_log)
    if spec.access.oidc.issuer_url:
        flags |= oidc_flags(spec.access.oidc)
    return flags


def kubeadm_config(spec: ClusterSpec, group: Group, names: Names) -> dict[str, Any]:
    def component(name: str, flags: dict[str, str], *volumes: dict[str, Any]) -> dict[str, Any]:
        settings = control_plane_sections(spec)[name][1]
        flags = flags | config_files.flags(name, settings)
        mounts = [*volumes, *config_files.mounts(name, settings)]
        if gates := component_gates(spec, name):
            flags = flags | {
                "feature-gates": ",".join(f"{gate}={str(on).lower()}" for gate, on in gates.items())
            }
        arguments = [{"name": flag, "value": value} for flag, value in sorted(flags.items())]
        return {"extraArgs": arguments} | ({"extraVolumes": mounts} if mounts else {})

    network, audit = spec.network, audit_volumes() if spec.security.audit_log.enabled else []
    config: dict[str, Any] = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "clusterName": spec.cluster_name,
        "kubernetesVersion": f"v{spec.kubernetes_version}",
        "networking": {"serviceSubnet": str(network.service_cidr), "dnsDomain": network.cluster_domain},
        "etcd": {
            "external": {
                "endpoints": etcd_endpoints(spec, group, "main"),
                "caFile": f"{layout.PKI}/etcd/ca.crt",
                "certFile": f"{layout.PKI}/apiserver-etcd-client.crt",
                "keyFile": f"{layout.PKI}/apiserver-etcd-client.key",
            }
        },
        "apiServer": component("kube-apiserver", api_server_flags(spec, group, names), *audit),
    }
    if spec.mirrors.images:
        config["imageRepository"] = spec.mirrors.images
    if spec.access.oidc.issuer_url:  # this flag takes one claim, and is repeated
        config["apiServer"]["extraArgs"] += [
            {"name": "oidc-required-claim", "value": f"{claim}={value}"}
            for claim, value in sorted(spec.access.oidc.required_claims.items())
        ]
    if group.role is Role.MASTER:
        manager_flags = HARDENED | spec.kube_controller_manager.extra_args
        if network.plugin != "vpc":
            config["networking"]["podSubnet"] = str(network.pod_cidr)
            manager_flags["node-cidr-mask-size"] = str(network.node_cidr_mask_size)
        folder = f"{layout.PKI}/scheduler"
        identity = {"name": "identity", "hostPath": folder, "mountPath": folder, "readOnly": True}
        config["controllerManager"] = component("kube-controller-manager", manager_flags)
        config["scheduler"] = component("kube-scheduler", HARDENED | spec.kube_scheduler.extra_args, identity)
    return config
