"""Which AMI a group boots. A newly published one changes nothing until the config asks for it."""

from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from ..render.images import image_query, image_setting
from ..spec.machines import machine_type
from ..spec.topology import Group, image_of
from .component import Component
from .store import Store

DEBIAN_ROOT_DEVICE = "/dev/xvda"


@dataclass(frozen=True)
class Image:
    id: pulumi.Output[str]
    root_device: str


class Images(Component):
    def __init__(
        self, name: str, store: Store, opts: pulumi.ResourceOptions | None = None, version: str | None = None
    ) -> None:
        super().__init__("Images", name, opts)
        self._store, self._version = store, version
        self._found: dict[tuple[str, str | None], Image] = {}
        self.register_outputs({})

    def of(self, group: Group) -> Image:
        architecture, wanted = (
            machine_type(group.machine.machine_type).architecture,
            image_of(group, self._version),
        )
        if (architecture, wanted) not in self._found:
            image = self._named(group, architecture) if wanted else self._pinned(group, architecture)
            self._found[architecture, wanted] = image
        return self._found[architecture, wanted]

    def _named(self, group: Group, architecture: str) -> Image:
        found = self._look_up(group, architecture)
        return Image(pulumi.Output.from_input(found.id), found.root_device_name)

    def _pinned(self, group: Group, architecture: str) -> Image:
        """Return the image that was newest at the first `up`. An object in the bucket remembers it."""
        newest = self._look_up(group, architecture)
        pin = self._store.put(self, f"state/image-{architecture}", newest.id, ignore_changes=["content"])
        return Image(pin.content.apply(str), DEBIAN_ROOT_DEVICE)

    def _look_up(self, group: Group, architecture: str) -> aws.ec2.AwaitableGetAmiResult:
        query = image_query(image_of(group, self._version), architecture)
        try:
            return aws.ec2.get_ami(
                owners=query.owners,
                most_recent=bool(query.owners),
                include_deprecated=True,
                filters=[{"name": name, "values": [value]} for name, value in query.filters.items()],
                opts=pulumi.InvokeOptions(parent=self),
            )
        except Exception as error:  # the SDK raises nothing more specific
            raise pulumi.RunError(
                f"{image_setting(group, self._version)}: {query.absence} ({error})"
            ) from None
