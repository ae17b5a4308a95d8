"""The dynamic resources. Their type names are in users' state, and must not change."""

from collections.abc import Mapping

import pulumi
from pulumi.dynamic import Resource

from ..render.input_layout import lifted
from . import providers

Inputs = Mapping[str, pulumi.Input[object]]


class Guard(Resource, module="keelson", name="Guard"):
    """Refuses, in the preview, a change that the running cluster can't take."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.GuardProvider(), name, dict(inputs), opts)


class KeyGuard(Resource, module="keelson", name="KeyGuard"):
    """Refuses, in the preview, to replace a CA or a key. It follows them, so a destroy can delete them."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.KeyGuardProvider(), name, dict(inputs), opts)


class VolumeGuard(Resource, module="keelson", name="VolumeGuard"):
    """Refuses, in the preview, to replace an etcd volume that still exists."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.VolumeGuardProvider(), name, dict(inputs), opts)


class DeletionGuard(Resource, module="keelson", name="DeletionGuard"):
    """Can't be deleted until the rolls have ended, and so keeps Pulumi from deleting what it depends on."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.DeletionGuardProvider(), name, dict(inputs), opts)


class ControlPlaneRoll(Resource, module="keelson", name="ControlPlaneRoll"):
    """Rolls the control plane. It ends when every machine has the wanted settings and the API answers."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.ControlPlaneRollProvider(), name, lifted(inputs), opts)


class NodeRoll(Resource, module="keelson", name="NodeRoll"):
    """Rolls the node groups. It ends when every node is up to date and Ready, and cluster DNS answers."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.NodeRollProvider(), name, lifted(inputs), opts)


class AddedGroupRoll(Resource, module="keelson", name="AddedGroupRoll"):
    """Rolls one node group that a program added to a cluster, and drains it when it is removed."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.AddedGroupRollProvider(), name, lifted(inputs), opts)


class KeyRotation(Resource, module="keelson", name="KeyRotation"):
    """Rotates keys. It ends when every machine holds the wanted generations, and no earlier one."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.KeyRotationProvider(), name, dict(inputs), opts)


class BucketPreparation(Resource, module="keelson", name="BucketPreparation"):
    """Writes, before machines boot, the record of rotations, the order to recover, and the backups' keys."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.BucketPreparationProvider(), name, dict(inputs), opts)


class Takeover(Resource, module="keelson", name="Takeover"):
    """After a recovery, removes from the backup's objects what belongs to the former cluster."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.TakeoverProvider(), name, dict(inputs), opts)


class FirstVersions(Resource, module="keelson", name="FirstVersions"):
    """Has a group that doesn't exist yet start from its newest template version: AWS may refuse the first."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.FirstVersionsProvider(), name, dict(inputs), opts)


class PublicPolicy(Resource, module="keelson", name="PublicPolicy"):
    """Waits until a bucket takes a public policy, which it may refuse just after its block is lifted."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.PublicPolicyProvider(), name, dict(inputs), opts)


class Leftovers(Resource, module="keelson", name="Leftovers"):
    """On destroy, removes what the cluster's controllers left in the network, once the machines are gone."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.LeftoversProvider(), name, dict(inputs), opts)
