"""The dynamic resources. Their type names lie in users' state."""

from collections.abc import Mapping

import pulumi
from pulumi.dynamic import Resource

from . import providers

Inputs = Mapping[str, pulumi.Input[object]]


class Guard(Resource, module="keelson", name="Guard"):
    """Refuses, in the preview, a change that the running cluster can't take."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.GuardProvider(), name, dict(inputs), opts)


class ControlPlaneRoll(Resource, module="keelson", name="ControlPlaneRoll"):
    """Ends when the API answers, from machines that all have the wanted settings."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.ControlPlaneRollProvider(), name, dict(inputs), opts)


class NodeRoll(Resource, module="keelson", name="NodeRoll"):
    """Ends when every node has the wanted settings and is Ready, and cluster DNS answers."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.NodeRollProvider(), name, dict(inputs), opts)


class AddedGroupRoll(Resource, module="keelson", name="AddedGroupRoll"):
    """Rolls one node group that a program added to a cluster, and drains it when it is removed."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.AddedGroupRollProvider(), name, dict(inputs), opts)


class FirstVersions(Resource, module="keelson", name="FirstVersions"):
    """Pins a group that doesn't exist yet to its newest template, since AWS may have refused the first."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.FirstVersionsProvider(), name, dict(inputs), opts)


class Leftovers(Resource, module="keelson", name="Leftovers"):
    """Deleted after the machines and before the network, which it clears."""

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(providers.LeftoversProvider(), name, dict(inputs), opts)
