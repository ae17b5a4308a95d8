"""Runs the checks of `keelson check` on the imported settings, and fixes or drops those that fail."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from ipaddress import IPv4Network
from itertools import combinations
from typing import Any

from ..render.limits import all_errors, user_data_errors
from ..spec.findings import ConfigError, Finding, join
from ..spec.loading.load import load_config
from ..spec.models.network import NetworkSpec
from .draft import Draft, locations_in
from .ledger import Kind, Ledger, Location, Note

# These are never dropped: that would make a different cluster, or a more open one.
_ESSENTIAL = re.compile(
    r"region|clusterName|kubernetesVersion|api\.(loadBalancer|allowedCidrs.*)|iam\.permissionsBoundary"
    r"|network(\.(topology|plugin|vpcId|cidr|zones.*|subnets.*))?|nodeGroups|etcd|api"
    r"|(masters|apiServers|etcd\.\w+|nodeGroups\.[^.]+)(\.(count|placement|members|minSize|maxSize))?"
)
# These are dropped whole, because a part of one would grant different access.
_DROPPED_WHOLE = re.compile(
    r".*\.volumes\.[^.]+(?=\.(path|size))|egressProxy(?=\.url)|"
    r"iam\.serviceAccounts\.[^.]+(?=$|\.name)|access\.oidc(?=\.(issuerUrl|clientId|requiredClaims|usernameClaim))"
)
_ABOUT_ADDRESSES = re.compile(r"network\.(vpcId|cidr|zones|subnets).*|nodeGroups\..*\.maxSize")


def config_of(draft: Draft) -> dict[str, Any]:
    return {"aws:region" if key == "region" else f"keelson:{key}": one for key, one in draft.settings.items()}


def _findings(draft: Draft) -> tuple[list[Finding], list[Finding]]:
    try:
        loaded = load_config(deepcopy(config_of(draft)), "cluster")
    except ConfigError as refusal:
        return all_errors(refusal), refusal.warnings
    return user_data_errors(loaded.spec), loaded.warnings


def _setting_to_drop(error: Finding, places: dict[str, Location], draft: Draft) -> Location | None:
    """Return the setting to drop because of this error, or None if the cluster can't do without it."""
    path = whole[0] if (whole := _DROPPED_WHOLE.match(error.path)) else error.path
    if "user data comes to" in error.message:
        return places.get(f"{path}.cloudConfig")
    # A group inherits the cluster's kubelet settings, and may be blamed for them.
    if (
        path not in places
        and ".kubelet." in path
        and (inherited := path[path.index(".kubelet.") + 1 :]) in places
    ):
        path = inherited
    while path not in places and re.search(r"(kubelet\.\w+|cloudConfig\.\w+|\])[.\[]", path):
        path = path[: max(path.rfind("."), path.rfind("["))]
    if path not in places or _ESSENTIAL.fullmatch(path) or not path:
        return None
    location = places[path]
    # A list item is dropped whole: an IAM statement without its condition would allow more.
    end = next((depth + 1 for depth, step in enumerate(location) if isinstance(step, int)), len(location))
    item = draft.get(location[:end])
    denies = isinstance(item, dict) and str(item.get("Effect")).lower() == "deny"
    return location[: end - 1] if denies else location[:end]


def commands_needing(file: Location, draft: Draft) -> Iterator[Location]:
    """Yield the runcmd entries that the import added to run this file of write_files."""
    if file[-2:-1] == ("write_files",) and isinstance(entry := draft.get(file), dict):
        path, commands = str(entry.get("path")), (*file[:-2], "runcmd")
        for index, command in enumerate(draft.get(commands) or []):
            if isinstance(command, list) and command[-1:] in ([path], [path.rpartition("/")[2]]):
                yield (*commands, index)


def _use_default_subnets(draft: Draft) -> str:
    subnets = draft.get("network.subnets")
    if not subnets or draft.get("network.vpcId"):
        return ""
    draft.settings["network"].setdefault("zones", sorted(subnets))
    draft.remove("network.subnets")
    return "Keelson cuts the VPC's range into subnets itself"


def _narrow_range(draft: Draft) -> str:
    try:
        block = IPv4Network(draft.get("network.cidr"))
    except ValueError:
        return ""
    if block.prefixlen >= 16:
        return ""
    draft.settings["network"]["cidr"] = str(next(block.subnets(new_prefix=16)))
    return f"network.cidr is {draft.get('network.cidr')}"


def _use_overlay(draft: Draft) -> str:
    if draft.get("network.plugin"):
        return ""
    draft.put("network.plugin", "cilium")
    return "the plugin is cilium, whose pods take no addresses of the VPC"


def _use_new_range(draft: Draft) -> str:
    if draft.get("network.vpcId") or not draft.get("network.cidr"):
        return ""
    _use_default_subnets(draft)
    draft.remove("network.cidr")
    return f"the VPC has the default range, {NetworkSpec().cidr}, which Keelson cuts into subnets"


def _use_new_vpc(draft: Draft) -> str:
    if not draft.get("network.vpcId"):
        return ""
    draft.remove("network.vpcId")
    _use_default_subnets(draft)
    return "the stack builds a VPC of its own"


def _overridden_paths(draft: Draft, trial: Draft) -> Iterator[str]:
    """Yield the paths of the kOps fields whose network settings differ in `trial`."""
    for key in ("vpcId", "cidr", "subnets", "plugin"):
        if trial.get(("network", key)) != draft.get(("network", key)):
            yield from [source.path for source in draft.sources(("network", key))] or ["spec.networking"]


Remedy = Callable[[Draft], str]  # says what it did, or nothing if it doesn't apply


def _mend_addresses(error: Finding, draft: Draft, ledger: Ledger, keep_plugin: bool) -> bool:
    """Apply the mildest remedies that clear all errors about addresses. Return False if none do."""
    remedies: list[Remedy] = [_narrow_range, _use_default_subnets, _use_new_range, _use_overlay, _use_new_vpc]
    if keep_plugin:
        remedies.remove(_use_overlay)
    for last, strongest in enumerate(remedies):
        for milder in (chosen for size in range(last + 1) for chosen in combinations(remedies[:last], size)):
            trial = draft.trial()
            done = [remedy(trial) for remedy in (strongest, *milder)]
            if all(done) and not any(_ABOUT_ADDRESSES.fullmatch(one.path) for one in _findings(trial)[0]):
                reason = f"{'; '.join(done)} ({error})"
                ledger.notes |= {
                    Note(Kind.CHANGED, path, reason): None for path in _overridden_paths(draft, trial)
                }
                draft.settings = trial.settings
                return True
    return False


def _drop_named_items(
    errors: list[Finding], places: dict[str, Location], draft: Draft, ledger: Ledger
) -> bool:
    """Take out of a list the one item that an error names, so that the others stay. True if any went."""
    has_dropped = False
    for error in errors:
        place = places.get(error.path, ())
        value = draft.get(place) if {"extraArgs", "kubelet"} & set(place) else None
        items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else []
        named = [
            item for item in items if re.match(rf'"?{re.escape(str(item).lstrip("-"))}"? ', error.message)
        ]
        if named and (kept := [item for item in items if item not in named]):
            draft.get(place[:-1])[place[-1]] = ",".join(kept) if isinstance(value, str) else kept
            for source in draft.sources(place):
                source.note(f"only {named[0]} is left out: {error.message}", Kind.LEFT)
            has_dropped = True
    return has_dropped


def _drop(culprits: dict[Location, Finding], draft: Draft, ledger: Ledger) -> None:
    culprits = culprits | {
        command: error for file, error in culprits.items() for command in commands_needing(file, draft)
    }
    # Later items and inner parts go first, so that the other locations stay valid.
    for location in reversed([place for place in locations_in(draft.settings) if place in culprits]):
        reason = f"the stack can't have {join('', *location)}: {culprits[location].message}"
        sources = [source.path for source in draft.sources(location)] or [join("", *location)]
        for path in sources:
            ledger.notes[Note(Kind.LEFT, path, reason)] = None
        draft.remove(location)


def repair(draft: Draft, ledger: Ledger, keep_plugin: bool) -> list[Finding]:
    """Fix the draft until it is valid, and return its warnings. Raise ConfigError if that is impossible."""
    while True:
        errors, warnings = _findings(draft)
        if not errors:
            return warnings
        places = {join("", *location): location for location in locations_in(draft.settings)}
        if _drop_named_items(errors, places, draft, ledger):
            continue
        culprits = {place: error for error in errors if (place := _setting_to_drop(error, places, draft))}
        about_addresses = [error for error in errors if _ABOUT_ADDRESSES.fullmatch(error.path)]
        if culprits:
            _drop(culprits, draft, ledger)
        elif not (about_addresses and _mend_addresses(about_addresses[0], draft, ledger, keep_plugin)):
            raise ConfigError(
                Finding(
                    ", ".join(source.path for source in draft.sources(error.path)[:3]),
                    f"the stack would be refused, with {error}",
                )
                for error in errors
            )
