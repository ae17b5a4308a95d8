"""Boots the ha stack's machines with kubeadm alone, from the same packages and mirror, as a boot's floor."""

import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from pulumi_keelson.protocol import containerd, downloads
from pulumi_keelson.protocol.settings import Settings
from pulumi_keelson.protocol.systemd import unit_file
from pulumi_keelson.render.names import Names
from pulumi_keelson.render.user_data import agent_settings
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.topology import Role, groups

from . import kubeadm_node as node
from .figures import Unmeasured, say
from .sandbox import REGION, Sandbox

DEADLINE_SECONDS = 900
KUBEADM = "kubeadm.k8s.io/v1beta4"
FIRST = "10.0.0.10"
ENDPOINT = f"{FIRST}:6443"
# The mirror has etcd's release archive, which Keelson's masters download too, and no image of it.
ETCD_FROM_THE_HOST = [
    {"op": "replace", "path": "/spec/containers/0/image", "value": node.BUSYBOX},
    {"op": "replace", "path": "/spec/containers/0/command/0", "value": "/usr/local/bin/etcd"},
    {"op": "add", "path": "/spec/containers/0/command/0", "value": "/host"},
    {"op": "add", "path": "/spec/containers/0/command/0", "value": "/bin/chroot"},
    {
        "op": "add",
        "path": "/spec/containers/0/volumeMounts/-",
        "value": {"name": "host", "mountPath": "/host"},
    },
    {"op": "add", "path": "/spec/volumes/-", "value": {"name": "host", "hostPath": {"path": "/"}}},
]
KUBELET_UNIT: dict[str, Any] = {
    "Service": {
        "EnvironmentFile": "-/var/lib/kubelet/kubeadm-flags.env",
        "ExecStart": "/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS "
        "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf "
        "--kubeconfig=/etc/kubernetes/kubelet.conf",
        "Restart": "always",
        "RestartSec": "1",
    }
}


def seconds_to_ready(sandbox: Sandbox, config: Mapping[str, Any]) -> float:
    sandbox.restart()
    say("booting bare kubeadm")
    machines, ec2 = user_data_of_all(config), sandbox.ec2()
    interface = _network(ec2)
    image = ec2.describe_images(Filters=[{"Name": "name", "Values": ["debian-13-amd64-*"]}])["Images"][0]
    launched = [
        ec2.run_instances(
            ImageId=image["ImageId"],
            InstanceType=machine_type,
            MinCount=1,
            MaxCount=1,
            UserData=user_data,
            NetworkInterfaces=[interface | {"PrivateIpAddress": f"10.0.0.{10 + index}"}],
        )["Instances"][0]["InstanceId"]
        for index, (machine_type, user_data) in enumerate(machines)
    ]
    return sandbox.seconds_to_ready(_wait_for_nodes(sandbox, launched))


def _network(ec2: Any) -> dict[str, Any]:
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24", AvailabilityZone=f"{REGION}a")["Subnet"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(VpcId=vpc, InternetGatewayId=gateway)
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    ec2.associate_route_table(RouteTableId=table, SubnetId=subnet["SubnetId"])
    group = ec2.create_security_group(VpcId=vpc, GroupName="nodes", Description="nodes")["GroupId"]
    among_themselves = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[among_themselves])
    return {
        "DeviceIndex": 0,
        "SubnetId": subnet["SubnetId"],
        "Groups": [group],
        "AssociatePublicIpAddress": True,
    }


def _wait_for_nodes(sandbox: Sandbox, launched: list[str]) -> list[dict[str, Any]]:
    """Return the Nodes once all are Ready. They record when that was, so rare polls lose no precision."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(10)
        try:
            return list(json.loads(sandbox.command("exec", launched[0], "--", "cat", node.RESULT)))
        except Unmeasured:
            continue
    show = ("tail", "-n", "15", "/var/log/cloud-init-output.log")
    logs = [f"{machine}:\n{sandbox.command('exec', machine, '--', *show)}" for machine in launched]
    raise Unmeasured("\n".join([f"Waited {DEADLINE_SECONDS} s for bare kubeadm's Nodes to be Ready.", *logs]))


def user_data_of_all(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each machine's type and user data. The first machine runs `kubeadm init`."""
    spec = load_config(config, "ha", []).spec
    names = Names(spec.cluster_name, spec.region, "0" * 12)
    machines = [group for group in groups(spec) for _ in range(group.min_size)]
    machines.sort(key=lambda group: group.role is not Role.MASTER)
    token, key = f"{secrets.token_hex(3)}.{secrets.token_hex(8)}", secrets.token_hex(32)
    found = []
    for index, group in enumerate(machines):
        settings = agent_settings(spec, group, names)
        documents = _join(settings, token, key) if index else _init(settings, token, key)
        job = {"joins": ENDPOINT if index else None, "token": token, "machines": len(machines)}
        found.append((group.machine.machine_type, _user_data(settings, index, documents, job)))
    return found


def _common(kind: str) -> dict[str, Any]:
    # The checks that fail here are of the shared kernel and of etcd's image.
    registration = {"ignorePreflightErrors": ["all"], "imagePullSerial": False}
    patches = {"directory": str(node.FOLDER / "patches")}
    return {"apiVersion": KUBEADM, "kind": kind, "nodeRegistration": registration, "patches": patches}


def _init(settings: Settings, token: str, key: str) -> list[dict[str, Any]]:
    assert settings.node
    own = {"bootstrapTokens": [{"token": token}], "certificateKey": key, "skipPhases": ["addon/coredns"]}
    cluster = {
        "kubernetesVersion": settings.node.kubernetes_version,
        "controlPlaneEndpoint": ENDPOINT,
        "encryptionAlgorithm": "ECDSA-P256",  # as Keelson's keys are, and quicker to make than the default
        "etcd": {"local": {"imageTag": f"{settings.etcd_version}-0"}},
    }
    # Left to itself, kube-proxy would resize the connection table of the kernel that all machines share.
    proxy = {"mode": "nftables", "conntrack": {"maxPerCore": 0}}
    return [
        _common("InitConfiguration") | own,
        {"apiVersion": KUBEADM, "kind": "ClusterConfiguration", **cluster},
        {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", **proxy},
    ]


def _join(settings: Settings, token: str, key: str) -> list[dict[str, Any]]:
    discovery = {"apiServerEndpoint": ENDPOINT, "token": token, "unsafeSkipCAVerification": True}
    role = {"controlPlane": {"certificateKey": key}} if settings.is_master else {}
    return [_common("JoinConfiguration") | {"discovery": {"bootstrapToken": discovery}} | role]


def _user_data(settings: Settings, index: int, documents: list[dict[str, Any]], job: dict[str, Any]) -> str:
    assert settings.node
    kubelet, images = downloads.kubernetes(settings)[0].url, downloads.images(settings)
    job = job | {
        "packages": downloads.packages(
            replace(settings, node=replace(settings.node, containerd_version=None))
        ),
        "programs": [kubelet, f"{kubelet.removesuffix('kubelet')}kubeadm"],
        "etcd": downloads.etcd(settings).url if settings.is_master else None,
        "images": [*images, node.BUSYBOX] if settings.is_master else images,
        "containerd": containerd.to_toml(containerd.config(None, settings.node.pause_image, {})),
    }
    ipam = {"type": "host-local", "subnet": f"192.168.{index}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    cni = {"cniVersion": "1.0.0", "name": "static", "plugins": [{"type": "ptp", "ipam": ipam}]}
    files = {
        node.FOLDER / "boot.py": Path(node.__file__).read_text(),
        node.FOLDER / "job.json": json.dumps(job),
        node.FOLDER / "kubeadm.yaml": yaml.safe_dump_all(documents),
        node.FOLDER / "patches" / "etcd+json.json": json.dumps(ETCD_FROM_THE_HOST),
        Path("/etc/cni/net.d/10-static.conflist"): json.dumps(cni),
        Path("/etc/systemd/system/kubelet.service"): unit_file(KUBELET_UNIT),
    }
    written = [{"path": str(path), "content": content} for path, content in files.items()]
    commands = [["python3", str(node.FOLDER / "boot.py")]]
    return "#cloud-config\n" + yaml.safe_dump({"write_files": written, "runcmd": commands})
