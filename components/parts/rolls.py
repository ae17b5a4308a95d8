"""Makes the resources that replace a cluster's outdated machines and wait for it to be healthy."""

from collections.abc import Sequence
from functools import partial

import pulumi

from ..manifests import catalog, plugins
from ..manifests.identity import needs_issuer
from ..operations.resources import (
    AddedGroupRoll,
    ControlPlaneRoll,
    DeletionGuard,
    Inputs,
    KeyRotation,
    NodeRoll,
    Takeover,
)
from ..render.agent_archive import agent_archive
from ..render.bucket_config import api_names
from ..render.input_layout import flattened
from ..render.names import digest
from ..render.revision import machine_settings
from ..spec import changes
from ..spec.addresses import cluster_dns
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import Group, groups
from .component import Component
from .machines import Machines
from .outputs import as_input
from .pki import Pki
from .shared import SharedResources


class Rolls:
    """Rolls run one after another: the control plane, the spec's node groups, then each added group."""

    def __init__(
        self,
        cluster: Component,
        shared: SharedResources,
        pki: Pki,
        aws_inputs: Inputs,
        control_plane: Sequence[Machines],
        api_urls: Sequence[pulumi.Output[str]],
    ) -> None:
        self._cluster, self._shared, self._control_plane = cluster, shared, control_plane
        spec = shared.spec
        credentials = {
            "authority": pki.cluster_authority,
            "certificate": pki.operator.certificate,
            "key": pki.operator.key,
        }
        self._common_inputs: Inputs = {
            **aws_inputs,
            "credentials": pulumi.Output.secret(credentials),
            "apiUrls": api_urls,
            "apiNames": api_names(spec, shared.names),
            "clusterDns": str(cluster_dns(spec.network)),
            "clusterDomain": spec.network.cluster_domain,
            "hasPodNetwork": spec.network.plugin != "none",
            "bootSeconds": spec.timeouts.boot_seconds,
            "drainSeconds": spec.timeouts.drain_seconds,
            "replace": spec.replace,
            "encryptsSecrets": spec.security.encrypt_secrets,
            "isPaused": spec.updates.paused,
            "parallelGroups": spec.updates.parallel_groups,
            "canaryPauseSeconds": spec.updates.canary_pause_seconds,
            **({"rotation": spec.rotation.generations} if spec.rotation.generations else {}),
        }
        self._node_rolls: list[pulumi.Resource] = []

    def roll_control_plane(self, after: Sequence[pulumi.Resource]) -> ControlPlaneRoll:
        inputs = self._inputs([], shown=self._control_plane)
        if (
            self._shared.spec.monitoring.cloud_watch
        ):  # the roll has the masters publish before there are alarms
            inputs = {**inputs, "publishesSignals": True}
        return ControlPlaneRoll(self._cluster.part_name, inputs, self._cluster.child(depends_on=after))

    def take_over(self, after: pulumi.Resource) -> Takeover:
        spec = self._shared.spec
        inputs = {
            **self._common_inputs,
            "groups": {},
            "unwanted": catalog.unwanted_paths(spec, self._shared.names),
            "releases": [release.name for release in plugins.releases(spec)],
        }
        return Takeover(self._cluster.part_name, inputs, self._cluster.child(depends_on=[after]))

    def rotate_keys(self, after: Sequence[pulumi.Resource]) -> KeyRotation:
        inputs = {
            **self._common_inputs,
            "groups": {item.group.name: item.plan for item in self._control_plane},
            "publishesIssuer": needs_issuer(self._shared.spec),
            "backupPlaces": self._shared.store.backup_places,
        }
        return KeyRotation(self._cluster.part_name, inputs, self._cluster.child(depends_on=after))

    def roll_nodes(self, workers: Sequence[Machines], after: Sequence[pulumi.Resource]) -> NodeRoll:
        inputs = {**self._inputs(workers, shown=workers), "facts": as_input(changes.facts(self._shared.spec))}
        roll = NodeRoll(self._cluster.part_name, inputs, self._cluster.child(depends_on=after))
        self._node_rolls.append(roll)
        return roll

    def guard_deletions(self, parts: Sequence[pulumi.Resource], first: pulumi.Resource) -> DeletionGuard:
        """Keep what a change drops from these parts until the rolls have ended, whatever Pulumi's flags.

        The guard is named after all that only a roll may retire, so such a change deletes it too, and before
        the rest. Only a destroy deletes the cluster's `first` resource, and it needs no roll.
        """
        shared = self._shared
        in_use = [
            agent_archive().key,
            *sorted((group.name, sorted(group.etcd)) for group in groups(shared.spec)),
            *shared.spec.rotation.generations.items(),
        ]
        needs = [*parts, shared.store, shared.firewall, shared.roles]
        return DeletionGuard(
            f"{self._cluster.part_name}-{digest(repr(in_use), 8)}",
            {"location": self._common_inputs["location"]},
            self._cluster.child(depends_on=needs, deleted_with=first, protect=False),
        )

    def roll_added_group(self, owner: Component, machines: Machines) -> AddedGroupRoll:
        """Make the roll of a group that the program added. Deleting the roll drains the group."""
        first, last = self._node_rolls[0], self._node_rolls[-1]
        # A destroy drains nothing: no pod has anywhere to go, and the API may be gone.
        opts = owner.child(depends_on=[last, *machines.launched], deleted_with=first)
        roll = AddedGroupRoll(owner.part_name, self._inputs([machines], shown=[machines]), opts)
        self._node_rolls.append(roll)
        return roll

    def _inputs(self, workers: Sequence[Machines], shown: Sequence[Machines]) -> Inputs:
        """Return the fields of operations.plan.Plan, and the settings that a preview should show."""
        spec, names = self._shared.spec, self._shared.names

        def shown_of(group: Group, known: ClusterSpec) -> object:
            return as_input(flattened(machine_settings(known, group, names)))

        pools = {item.group.pool: item.group for item in reversed(shown)}
        settings = {
            pool: self._shared.render(group, partial(shown_of, group)) for pool, group in pools.items()
        }
        every = [*self._control_plane, *workers]
        files = {item.group.name: item.files for item in every} if spec.updates.in_place else {}
        return {
            **self._common_inputs,
            **({"files": pulumi.Output.secret(files)} if files else {}),  # to keep them out of previews
            "settings": settings,
            "groups": {item.group.name: item.plan for item in every},
        }
