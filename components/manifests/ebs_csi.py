"""Builds the EBS CSI driver, and a default storage class of encrypted gp3 volumes."""

from ..protocol import layout
from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import groups
from .addon import Addon, Site, actions, allow
from .identity import Document
from .objects import READ, Object, account, manifest, rule
from .workloads import aws_pod, container, daemon_set, deployment, field_variable, probe, replicas

DRIVER = "ebs.csi.aws.com"
CONTROLLER, NODE = "ebs-csi-controller", "ebs-csi-node"
STORAGE = "storage.k8s.io"
OWNER_TAG = f"{DRIVER}/cluster-name"
KUBELET = "/var/lib/kubelet"
SOCKET = "/csi/csi.sock"
SOCKET_MOUNT = {"name": "socket", "mountPath": "/csi"}
HEALTH_PORT = 9808
OWN_VOLUMES = 3  # a master's root volume and its two for etcd


def _objects(site: Site) -> list[Object]:
    driver = {"attachRequired": True, "podInfoOnMount": False, "fsGroupPolicy": "File"}
    return [
        manifest(f"{STORAGE}/v1", "CSIDriver", DRIVER, spec=driver),
        _storage_class(site.spec),
        *_controller(site),
        *_node(site),
    ]


def _storage_class(spec: ClusterSpec) -> Object:
    key = {"kmsKeyId": spec.security.kms_key_arn} if spec.security.kms_key_arn else {}
    made = manifest(
        f"{STORAGE}/v1",
        "StorageClass",
        "gp3",
        provisioner=DRIVER,
        parameters={"type": "gp3", "encrypted": "true", **key},
        volumeBindingMode="WaitForFirstConsumer",  # so that the volume is made in its pod's zone
        allowVolumeExpansion=True,
    )
    made["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    return made


def _sidecar(site: Site, program: str, *flags: str, mounts: tuple[Object, ...] = ()) -> Object:
    args = [f"--csi-address={SOCKET}", *flags]
    return container(program, site.image(program), args, "10m", "32Mi", volumeMounts=[SOCKET_MOUNT, *mounts])


def _driver(site: Site, mode: str, flags: list[str], **more: object) -> Object:
    args = [mode, f"--endpoint=unix://{SOCKET}", *flags]
    settings = {"livenessProbe": probe("/healthz", HEALTH_PORT, failures=12), "volumeMounts": [SOCKET_MOUNT]}
    return container("ebs-plugin", site.image("ebs-driver"), args, "10m", "40Mi", **settings | more)


def _controller(site: Site) -> list[Object]:
    spec = site.spec
    flags = [f"--k8s-tag-cluster-id={spec.cluster_name}", "--batching=true"]
    if spec.tags:
        flags.append("--extra-tags=" + ",".join(f"{key}={value}" for key, value in sorted(spec.tags.items())))
    leader = "--leader-election=true"
    containers = [
        _driver(site, "controller", flags),
        _sidecar(
            site,
            "csi-provisioner",
            leader,
            "--timeout=60s",
            "--extra-create-metadata",
            "--default-fstype=ext4",
        ),
        _sidecar(site, "csi-attacher", leader, "--timeout=6m"),
        _sidecar(site, "csi-resizer", leader, "--timeout=60s", "--handle-volume-inuse-error=false"),
        _sidecar(site, "csi-liveness", "--probe-timeout=9s"),
    ]
    pod = aws_pod(site.spec, site.names, CONTROLLER, containers, [{"name": "socket", "emptyDir": {}}])
    rights = [
        rule("", "nodes pods", READ),
        rule("", "persistentvolumes", f"{READ} create patch delete"),
        rule("", "persistentvolumeclaims", f"{READ} update"),
        rule("", "persistentvolumeclaims/status", "patch"),
        rule("", "events", "list watch create update patch"),
        rule(STORAGE, "csinodes storageclasses volumeattachments volumeattributesclasses", READ),
        rule(STORAGE, "volumeattachments volumeattachments/status", "patch"),
    ]
    # The sidecars name their leases after the driver, each in its own way.
    leases = [rule("coordination.k8s.io", "leases", "get create update")]
    return [*account(CONTROLLER, rights, leases), *deployment(spec, CONTROLLER, pod, replicas(spec))]


def _node(site: Site) -> list[Object]:
    """Build the driver's DaemonSet. It has no AWS role, and identifies its machine from the Node object."""
    folder = f"{KUBELET}/plugins/{DRIVER}"
    reserved = OWN_VOLUMES + max(len(group.machine.volumes) for group in groups(site.spec))
    flags = [
        "--metadata-sources=kubernetes",
        f"--reserved-volume-attachments={reserved}",
        f"--csi-mount-point-prefix={KUBELET}/plugins/kubernetes.io/csi/{DRIVER}/",
    ]
    driver = _driver(
        site,
        "node",
        flags,
        env=[field_variable("CSI_NODE_NAME", "spec.nodeName")],
        securityContext={"privileged": True, "readOnlyRootFilesystem": True},
        lifecycle={"preStop": {"exec": {"command": ["/bin/aws-ebs-csi-driver", "pre-stop-hook"]}}},
        volumeMounts=[
            SOCKET_MOUNT,
            {"name": "kubelet", "mountPath": KUBELET, "mountPropagation": "Bidirectional"},
            {"name": "devices", "mountPath": "/dev"},
        ],
    )
    registrar = _sidecar(
        site,
        "csi-registrar",
        f"--kubelet-registration-path={folder}/csi.sock",
        mounts=({"name": "registry", "mountPath": "/registration"},),
    )
    paths = {
        "socket": folder,
        "kubelet": KUBELET,
        "registry": f"{KUBELET}/plugins_registry",
        "devices": "/dev",
    }
    pod = {
        "securityContext": {"runAsUser": 0, "runAsGroup": 0},
        "containers": [driver, registrar, _sidecar(site, "csi-liveness")],
        "volumes": [
            {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
            for name, path in paths.items()
        ],
    }
    # Upstream also lets it patch Nodes, to lift a taint. Every node could then rewrite every other.
    rights = [rule("", "nodes", "get"), rule(STORAGE, "volumeattachments", READ)]
    return [*account(NODE, rights), daemon_set(NODE, pod)]


def _statements(spec: ClusterSpec, names: Names) -> list[Document]:
    """Return the driver's IAM statements. They go by a tag that it gives its own volumes, and etcd's lack."""
    volumes, machines = [names.arn("ec2", "volume/*")], [names.arn("ec2", "instance/*")]
    looking = actions(
        "ec2",
        "DescribeAvailabilityZones DescribeInstances DescribeInstanceTypes DescribeSnapshots",
        "DescribeVolumes DescribeVolumesModifications DescribeVolumeStatus",
    )
    attaching = actions("ec2", "AttachVolume DetachVolume")
    keeping = [*attaching, *actions("ec2", "ModifyVolume DeleteVolume")]
    statements = [
        allow("Look", looking, ["*"]),
        allow(
            "Make", ["ec2:CreateVolume"], volumes, StringEquals={f"aws:RequestTag/{OWNER_TAG}": names.cluster}
        ),
        allow("TagNew", ["ec2:CreateTags"], volumes, StringEquals={"ec2:CreateAction": "CreateVolume"}),
        allow(
            "KeepItsVolumes", keeping, volumes, StringEquals={f"aws:ResourceTag/{OWNER_TAG}": names.cluster}
        ),
        allow(
            "AttachToItsNodes",
            attaching,
            machines,
            StringEquals={f"aws:ResourceTag/{layout.CLUSTER_TAG}": names.cluster},
        ),
    ]
    if key := spec.security.kms_key_arn:
        using = actions(
            "kms", "Decrypt DescribeKey GenerateDataKeyWithoutPlaintext ReEncryptFrom ReEncryptTo"
        )
        statements += [
            allow("UseTheKey", using, [key], StringLike={"kms:ViaService": f"ec2.{names.region}.*"}),
            allow("LendTheKey", ["kms:CreateGrant"], [key], Bool={"kms:GrantIsForAWSResource": "true"}),
        ]
    return statements


PROGRAMS = ("ebs-driver", "csi-provisioner", "csi-attacher", "csi-resizer", "csi-registrar", "csi-liveness")
ADDON = Addon(CONTROLLER, PROGRAMS, _objects, _statements)
