"""The base class of Keelson's components."""

from typing import Any

import pulumi


class Component(pulumi.ComponentResource):
    """A component of the type `keelson:index:KIND`. Its type and name are in users' state for good."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"keelson:index:{kind}", name, None, opts)
        self.part_name = name

    def child(self, **options: Any) -> pulumi.ResourceOptions:
        """Return the options of a resource that belongs to this component."""
        return pulumi.ResourceOptions(parent=self, **options)


Part = Component  # its name in version 1
