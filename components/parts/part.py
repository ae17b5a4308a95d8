"""What Keelson's components have in common."""

from typing import Any

import pulumi


class Part(pulumi.ComponentResource):
    """Its token is `keelson:index:` and its kind. Tokens and names lie in users' state, and never change."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"keelson:index:{kind}", name, None, opts)
        self.part_name = name

    def child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, **options)
