"""The risks in the settings of the whole cluster: its programs, network, add-ons, backups and updates."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from ...spec.models.cluster import ClusterSpec
from ..text import code, codes
from .access import policies
from .kinds import (
    UNJUDGED,
    Changed,
    Risk,
    Rule,
    always,
    both,
    harmless,
    is_lowered,
    is_raised,
    is_turned_off,
    when,
)
from .machines import group_added_or_removed, kubelet

_ADDONS = {
    "cloudController": "The cloud controller goes. Load balancers stop following their Services and nodes.",
    "clusterAutoscaler": "The autoscaler goes. Groups keep the sizes that they have.",
    "ebsCsi": "The EBS driver and its storage class go. **Pods with such volumes can't start or move.**",
    "metricsServer": "metrics-server goes, and with it `kubectl top` and horizontal pod autoscaling.",
    "networkPolicy": "**No NetworkPolicy is enforced any more.**",
}
_ACCESS_FLAGS = (
    "authentication-*",
    "authorization-*",
    "oidc-*",
    "*admission*",
    "cors-*",
    "token-*",
    "requestheader-*",
)
# Flags that only tune, and that the checks have passed.
_TUNING_FLAGS = (
    "v",
    "vmodule",
    "log*",
    "*profiling",
    "concurrent-*",
    "kube-api-*",
    "*watch-cache*",
    "goaway-chance",
)


def _flags(change: Changed) -> Iterator[Risk]:
    names = list(dict.fromkeys([*change.gained, *change.lost]))
    if "api-audiences" in names:
        names.remove("api-audiences")
        # The issuer is the default audience. Its name holds a hash of the account, which a file lacks.
        lists = [side.get("api-audiences", "").split(",") for side in (change.old, change.new)]
        kept = [[one for one in side if "-oidc.s3." not in one and one] for side in lists]
        lacks_issuer = bool(kept[1]) and kept[1] == lists[1] and (not kept[0] or kept[0] != lists[0])
        if lacks_issuer or set(kept[0]) - set(kept[1]):
            lost = "the issuer" if lacks_issuer else codes(sorted(set(kept[0]) - set(kept[1])))
            yield Risk(
                "outage",
                f"**Running pods' tokens are refused** until they are renewed: `api-audiences` lacks {lost}.",
            )
    access = [name for name in names if any(fnmatchcase(name, pattern) for pattern in _ACCESS_FLAGS)]
    if access:
        yield Risk("access", f"Who may do what in the API changes with {codes(access)}.")
    if others := [n for n in names if n not in access and not any(fnmatchcase(n, p) for p in _TUNING_FLAGS)]:
        yield Risk(
            "unjudged", f"Keelson can't tell what {codes(others)} in {change.name} does to your pods.", False
        )


def _span(spec: ClusterSpec) -> str:
    minutes = spec.backups.keep * spec.backups.interval_minutes
    size, unit = next(
        (size, unit) for size, unit in ((1440, "day"), (60, "hour"), (1, "minute")) if minutes >= size
    )
    return f"{round(minutes / size, 1):g} {unit}{'s' * (minutes != size)}"


def _history(change: Changed) -> Iterator[Risk]:
    old, new = change.before.backups, change.after.backups
    if new.keep < old.keep:
        yield Risk("backups", f"**All but the newest {new.keep} of up to {old.keep} backups are deleted.**")
    if new.keep * new.interval_minutes < old.keep * old.interval_minutes:
        yield Risk("backups", f"Backups reach back {_span(change.after)}, not {_span(change.before)}.")
    if new.interval_minutes > old.interval_minutes:
        yield Risk(
            "backups", f"A restore loses up to {new.interval_minutes} minutes, not {old.interval_minutes}."
        )


def _version(change: Changed) -> Iterator[Risk]:
    if (minor := change.new.rpartition(".")[0]) != change.old.rpartition(".")[0]:
        yield Risk(
            "unjudged",
            f"There is no way back from Kubernetes {minor}, which may drop APIs that your workloads use.",
            False,
        )


def _registries(change: Changed) -> Iterator[Risk]:
    if lost := change.lost:
        yield Risk("outage", f"Images of {codes(lost)} come by another way, or with another login.", False)
    if gained := [name for name in change.gained if name not in lost]:
        yield Risk(
            "access", f"Every pod's images of {codes(gained)} come through the new mirrors and logins."
        )


def _dns(change: Changed) -> Iterator[Risk]:
    names = (
        codes([*dict.fromkeys([*change.gained, *change.lost])])
        if isinstance(change.new, dict)
        else "all other names"
    )
    yield Risk("outage", f"Pods look up {names} at other servers, and fail if those don't answer.", False)


def _secret(change: Changed) -> Iterator[Risk]:
    if changed := [name for name in change.gained if name in change.old]:
        yield Risk(
            "unjudged", f"The secret {code(changed[0])} has a new value, or was only encrypted anew.", False
        )


_SOURCE = when(
    always, "outage", "New machines fail to boot unless they can reach what {name} names.", certain=False
)
_ADDON_KEYS = {"version": UNJUDGED, "extraArgs": UNJUDGED, "resources": harmless}
_COMPONENTS = ("kubeApiServer", "kubeControllerManager", "kubeScheduler")

RULES: dict[str, Rule] = {
    **{f"addons.{name}.enabled": when(is_turned_off, "addon", text) for name, text in _ADDONS.items()},
    **{f"addons.{name}.{key}": rule for name in _ADDONS for key, rule in _ADDON_KEYS.items()},
    **{f"{name}.{key}": _flags for name in _COMPONENTS for key in ("extraArgs", "configFiles")},
    **{f"{name}.featureGates": UNJUDGED for name in (*_COMPONENTS, "kubeProxy")},
    **dict.fromkeys(
        ("featureGates", "kubeProxy.config", "network.pluginVersion", "network.pluginValues"), UNJUDGED
    ),
    **dict.fromkeys(("egressProxy.url", "egressProxy.noProxy", "mirrors.certificateAuthority"), _SOURCE),
    **{f"mirrors.{key}": _SOURCE for key in ("files", "packages", "securityPackages", "images")},
    **dict.fromkeys(("backups.keep", "backups.intervalMinutes"), _history),
    **dict.fromkeys(("coreDns.stubDomains", "coreDns.upstreams"), _dns),
    **dict.fromkeys(
        ("etcd.metrics.enabled", "kubeProxy.metrics.enabled"),
        both(
            when(is_raised, "access", "Any pod can read {section}."),
            when(is_turned_off, "safeguard", "Nothing can scrape {section} any more."),
        ),
    ),
    # outage.py tells of rotations. The defaults show in the groups that take them.
    **{f"rotation.{kind}": harmless for kind in ("authorities", "serviceAccountKey", "secretsKey")},
    **{f"machines.{key}": harmless for key in ("imageVersion", "cpuCredits", "cloudConfig")},
    **{f"machines.rootVolume{key}": harmless for key in ("Size", "Type", "Iops", "Throughput")},
    **{f"timeouts.{step}Seconds": harmless for step in ("boot", "drain", "destroy")},
    **dict.fromkeys(
        ("containerdVersion", "containerd", "nodeName", "tags", "replace", "restoreFrom"), harmless
    ),
    **dict.fromkeys(
        ("coreDns.resources", "kubeProxy.resources", "backups.versioned", "repair.afterMinutes"), harmless
    ),
    **dict.fromkeys(("updates.inPlace", "updates.paused", "updates.canaryPauseSeconds"), harmless),
    **dict.fromkeys(
        ("network.additionalCidrs", "network.subnets.NAME.workerIds"),
        when(
            always, "access", "New workers' pods have other addresses, which peers and firewalls must know."
        ),
    ),
    "addons.networkPolicy.enabled": both(
        when(is_turned_off, "addon", _ADDONS["networkPolicy"]),
        when(is_raised, "outage", "NetworkPolicies that were ignored begin to block traffic.", certain=False),
    ),
    "backups.copyTo": both(
        when(lambda change: change.old, "backups", "No further backup is copied to {old}."),
        when(lambda change: change.new, "access", "Whoever can read {new} can read every Secret."),
    ),
    "backups.keepAfterDestroy": when(is_turned_off, "backups", "A destroy will delete every backup."),
    "backups.versionDays": when(
        is_lowered, "backups", "Deleted backups can be had back for {new} days, not {old}."
    ),
    "coreDns.replicas": when(
        lambda change: (change.new or 2) < (change.old or 2), "capacity", "CoreDNS is scaled down to {new}."
    ),
    "deletionProtection": when(is_turned_off, "safeguard", "`pulumi destroy` no longer refuses."),
    "etcd.options": when(
        always, "unjudged", "Keelson can't tell whether {name} suits etcd's load.", certain=False
    ),
    "kubelet": kubelet,
    "kubernetesVersion": _version,
    "machines.iamPolicies": policies,
    "mirrors.keepInBucket": when(is_turned_off, "safeguard", "Machines need the internet to boot."),
    "monitoring.alarmTopicArn": when(
        lambda change: change.old, "safeguard", "{old} no longer hears of alarms."
    ),
    "monitoring.cloudWatch": when(is_turned_off, "safeguard", "The cluster's alarms are deleted."),
    "network.additionalZones": when(
        lambda change: (
            change.after.network.topology == "private" and change.after.network.nat_gateways == "perZone"
        ),
        "access",
        "Pods in the new zones reach the internet from new addresses.",
    ),
    "network.natGateways": when(
        lambda change: change.after.network.topology == "private",
        "outage",
        "Outgoing connections break once, and some zones get another public address.",
    ),
    "nodeGroups": group_added_or_removed,
    "registries": _registries,
    "repair.enabled": when(is_turned_off, "safeguard", "A worker that stays NotReady is no longer replaced."),
    "secrets": _secret,
    "updates.parallelGroups": when(
        is_raised, "capacity", "Up to {new} groups are drained at once.", certain=False
    ),
    "workflow.after": when(
        lambda change: change.lost, "safeguard", "A merge no longer waits for every earlier stack."
    ),
    "workflow.environment": when(
        always, "access", "Merges are applied with the role and reviewers of {new}."
    ),
}
