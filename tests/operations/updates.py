"""`pulumi up` on a simulated cluster: create and update, roll, then delete."""

import json
from contextlib import suppress
from functools import cache

from pulumi_keelson.operations.control_plane_roll import ControlPlaneRoll
from pulumi_keelson.operations.fleet import Size
from pulumi_keelson.operations.mixtures import as_arguments, launch_of
from pulumi_keelson.operations.monitor import ClusterMonitor
from pulumi_keelson.operations.node_roll import AddedGroupRoll, NodeRoll
from pulumi_keelson.operations.plan import GroupPlan, Plan
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.etcd import member_names
from pulumi_keelson.protocol.revisions import launch_part
from pulumi_keelson.render.names import digest
from pulumi_keelson.render.revision import offline_revision
from pulumi_keelson.render.user_data import agent_settings, files_of
from pulumi_keelson.spec.topology import Role, groups
from tests.operations.simulated_aws import PREFIXES
from tests.operations.simulation import Group, Killed, Version
from tests.render.specs import NAMES, spec_of

BROKEN = 13  # the generation whose machines fail to boot
RESTARTS, DRAINS = ({"kubelet": field} for field in ({"kubeAPIQPS": 20}, {"cpuManagerPolicy": "static"}))
BAD_SETTING = {"kubelet": {"kubeAPIQPS": BROKEN}}  # no kubelet starts with it
SOFTWARE = {"kubernetesVersion": "1.34.12"}
BAD_SOFTWARE = {"kubernetesVersion": f"1.34.{BROKEN}"}  # it breaks only a machine's first boot


@cache
def _wanted(config):
    spec = spec_of(**json.loads(config))
    return spec, [(group, *_version(spec, group)) for group in groups(spec)]


def _version(spec, group):
    machine, settings = group.machine, agent_settings(spec, group, NAMES)
    fields = machine.model_dump(include={"max_surge", "max_unavailable", "update_order"})
    if group.role is Role.WORKER:
        fields |= {"machine_types": group.machine_types, "is_mixed": group.is_mixed}
        fields |= {"on_demand_percent": machine.spot.on_demand_percent} if machine.spot.enabled else {}
    prefixes = group.node.kubelet.get("maxPods", 0) // 16 if group.role is Role.MASTER else 0
    if spec.updates.in_place:
        files = files_of(spec, group, NAMES)
        is_bad = f"kubeAPIQPS: {BROKEN}" in files.get(layout.KUBELET_CONFIG_FILE, "")
        is_broken = is_bad or BROKEN in (machine.generation, int(spec.kubernetes_version.rpartition(".")[2]))
        return Version(
            offline_revision(spec, group, NAMES), settings, is_broken, prefixes, files, is_bad
        ), fields
    mixture = [fields.get(key) for key in ("machine_types", "on_demand_percent")]
    revision = digest(f"{settings} {machine.generation} {mixture} {prefixes}", 16)
    return Version(revision, settings, machine.generation == BROKEN, prefixes), fields


def _provision(world, group, version, fields):
    prefixes = version.prefixes
    is_new = group.name not in world.groups
    size = Size(group.min_size, group.min_size, group.max_size)
    versions = world.groups.setdefault(
        group.name, Group(size, [version], prefixes=PREFIXES[:prefixes])
    ).versions
    if versions[-1] != version:
        versions.append(version)
    for cluster in group.etcd:
        world.bucket.write(f"{layout.etcd_members(cluster)}{group.name}.json", {})
    plan = GroupPlan(
        pool=group.pool,
        role=group.role,
        revision=version.revision,
        template_id=group.name,
        template_version=len(versions),
        min_size=group.min_size,
        max_size=group.max_size,
        etcd=list(group.etcd),
        interface_id=group.name,
        prefix_count=prefixes,
        **fields,
    )
    if is_new:
        world.groups[group.name].policy = as_arguments(group.name, plan.launch).get("MixedInstancesPolicy")
    return plan


def workers(size=4, surge=1, unavailable=0, generation=0, most=None, **others):
    pace = {"maxSurge": surge, "maxUnavailable": unavailable}
    return {
        "nodeGroups": {
            "web": {"minSize": size, "maxSize": most or size, "generation": generation, **pace, **others}
        }
    }


def is_broken(config, group):
    is_bad = BROKEN in (group["generation"], group.get("kubelet", {}).get("kubeAPIQPS"))
    return is_bad or config.get("kubernetesVersion") == BAD_SOFTWARE["kubernetesVersion"]


def in_place(config):
    return config | {"updates": {"inPlace": True}}


def monitor_of(world, planned, **more):
    versions = {name: world.groups[name].versions[-1] for name in planned}
    files = {name: version.files for name, version in versions.items() if version.files}
    patience = {"boot_seconds": 12, "drain_seconds": 12, "files": files, **more}
    plan = Plan.model_construct(groups=planned, api_names=[], api_urls=[], has_pod_network=False, **patience)
    return ClusterMonitor(world.connection, plan, world.api)


def provision(world, config):
    """Do what Pulumi does before the rolls, and return each group's plan."""
    return {group.name: _provision(world, group, *rest) for group, *rest in _wanted(json.dumps(config))[1]}


def _control(config):
    spec = _wanted(json.dumps(config))[0]
    pause = {"is_paused": spec.updates.paused, "canary_pause_seconds": spec.updates.canary_pause_seconds}
    return pause | {"replace": list(spec.replace)}


def roll_control_plane(world, config):
    planned = provision(world, config)
    world.tick()
    hosts = {name: group for name, group in planned.items() if group.role is not Role.WORKER}
    rolling = ControlPlaneRoll(monitor_of(world, hosts, **_control(config)))
    (rolling.hold if rolling.plan.is_paused else rolling.run)()
    return planned


def roll(world, config):
    planned = roll_control_plane(world, config)
    encrypts = config.get("security", {}).get("encryptSecrets", True)
    NodeRoll(monitor_of(world, planned, encrypts_secrets=encrypts, **_control(config))).run({"done": True})
    return planned


def added_group_roll(world, config):
    """Return the roll of the config's one node group, as if a program had added that to the cluster."""
    planned = provision(world, config)
    roll = AddedGroupRoll(monitor_of(world, planned))
    [(name, group)] = roll.groups.items()
    world.groups[name].tags = {layout.ADDED_GROUP_TAG: group.pool}
    return roll


def up(world, config):
    planned = roll(world, config)
    world.watch()
    assert not any(map(world.of, world.groups.keys() - planned.keys()))
    delete_dropped(world, planned)
    assert_converged(world, planned)


def delete_dropped(world, planned):
    for name in world.groups.keys() - planned.keys():
        for machine in world.of(name):
            world.terminate(machine)
        del world.groups[name]
    kept = {(cluster, name) for name, group in planned.items() for cluster in group.etcd}
    for cluster in ("main", "events"):
        for name in member_names(world.bucket, cluster):
            if (cluster, name) not in kept:
                world.bucket.delete(f"{layout.etcd_members(cluster)}{name}.json")
    had_data = world.etcd.holders("main")
    world.etcd.volumes = {key: data for key, data in world.etcd.volumes.items() if key in kept}
    assert world.etcd.holders("main") or not had_data, "the last copy of etcd's data was deleted"


def interrupted(world, config, after):
    """Whether the update had more changes than that to make."""
    world.fuse = after
    with suppress(Killed):
        up(world, config)
    was_killed, world.fuse = world.fuse == -1, -1
    for _ in range(3):
        world.tick()
    return was_killed


def _catches_up(world, name):
    """True if the group's default differs only in software that no launch has proven, and would take that."""
    default, wanted = world.groups[name].launches, world.groups[name].versions[-1]
    settled = world.bucket.read(layout.settled(name)) or {"from": [], "files": None}
    is_alike = launch_part(default.revision) == launch_part(wanted.revision)
    is_led_there = default.digest in settled["from"] and settled["files"] == wanted.files
    return is_alike and default.software != wanted.software and is_led_there


def assert_converged(world, planned):
    for name, group in planned.items():
        size, machines = world.groups[name].size, world.of(name)
        assert (size.minimum, size.maximum) == (group.min_size, group.max_size), name
        wanted = (launch_part(group.revision), world.groups[name].versions[-1].digest, "ready")
        found = [(launch_part(m.instance.revision), m.version.digest, m.phase) for m in machines]
        assert found == [wanted] * size.desired
        launch = launch_of(world.groups[name].policy, world.groups[name].pinned)
        assert launch == group.launch or _catches_up(world, name), f"{name} launches something outdated"
        specs = [machine.node["spec"] for machine in machines if machine.node]
        assert not any(spec.get("unschedulable") or spec.get("taints") for spec in specs)
    for cluster in ("main", "events"):
        if wanted := {name for name, group in planned.items() if cluster in group.etcd}:
            assert world.voters[cluster] == world.healthy(cluster) == wanted, f"members of {cluster}"
        else:
            assert world.bucket.read(f"etcd/{cluster}.json") is None
