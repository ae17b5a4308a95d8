"""Imports kOps's packages, files, hooks, sysctls and scripts into each group's cloudConfig."""

import base64
import re

from .documents import embedded
from .draft import Draft
from .ledger import Field, Kind, Location
from .manifest import InstanceGroup, Manifest

_SYSCTL_FILE = "/etc/sysctl.d/99-kops.conf"
_LISTS = ("bootcmd", "packages", "runcmd", "write_files")
_UNIT_SUFFIXES = (
    ".service",
    ".timer",
    ".socket",
    ".mount",
    ".automount",
    ".path",
    ".swap",
    ".slice",
    ".target",
)
_CHECK_FOR_DEBIAN = "is kept in cloudConfig; check that it suits Debian 13, and holds no secret"


def asset_path(asset: Field) -> str:
    return asset["path"].text() or f"/srv/kubernetes/assets/{asset['name'].text()}"


def asset_text(asset: Field) -> str:
    if not asset["isBase64"].boolean():
        return asset["content"].text()
    try:
        return base64.b64decode(asset["content"].text()).decode()
    except ValueError:
        asset["content"].refuse("must be text in base64")
        return ""


def asset_at(manifest: Manifest, path: Field) -> Field | None:
    specs = (manifest.spec, *(group.spec for group in manifest.with_role("Master")))
    assets = (asset for spec in specs for asset in spec["fileAssets"].each())
    return next((asset for asset in assets if asset_path(asset) == path.text()), None)


def use_asset(asset: Field, path: Field) -> None:
    path.use_all()
    asset["content"].use_all()
    for key in ("path", "isBase64"):
        asset[key].use()
    for key in ("name", "roles", "mode"):
        asset[key].needs_no_setting("Keelson places this file itself")


def _file_name(field: Field) -> str:
    """Return a safe file name for a list entry, made from its position if it has no name."""
    return re.sub(r"[^\w.@-]", "-", field["name"].text()) or f"kops-{field.location[-1]}"


def _for_group(manifest: Manifest, group: InstanceGroup, key: str) -> list[Field]:
    """Return the entries under `key` that apply to the group. Its own override the cluster's, by name."""
    own = group.spec[key].each()
    overridden = {entry["name"].text() for entry in own} - {""}
    found = []
    for entry in [one for one in manifest.spec[key].each() if one["name"].text() not in overridden] + own:
        roles = [role.text().lower().replace("controlplane", "master") for role in entry["roles"].each()]
        if not roles or group.role.lower() in roles:
            found.append(entry)
    return found


def _write(target: Location, path: str, content: str, mode: str, draft: Draft, *sources: Field) -> None:
    draft.add((*target, "write_files"), {"path": path, "permissions": mode, "content": content}, *sources)


def _carry_asset(asset: Field, target: Location, draft: Draft) -> None:
    if asset["content"].location in asset.ledger.fully_used:  # it became a setting of its own
        return
    file = {"path": asset_path(asset), "permissions": asset["mode"].text() or "0440"}
    if asset["isBase64"].boolean():
        file["encoding"] = "b64"
    asset["name"].needs_no_setting("files go by their paths")
    used = [asset[key] for key in ("path", "mode", "isBase64", "content")] + asset["roles"].each()
    draft.add((*target, "write_files"), file | {"content": asset["content"].text()}, *used)
    asset.note(_CHECK_FOR_DEBIAN, Kind.CHECK)


def _unit(hook: Field, name: str) -> str:
    """Return a hook's systemd unit. Unless the hook is raw, its manifest is only the [Service] section."""
    if hook["useRawManifest"].boolean():
        return hook["manifest"].text()
    lines = ["[Unit]", f"Description={name}"]
    for key in ("requires", "before"):
        for other in hook[key].each():
            other.use()
            lines.append(f"{key.capitalize()}={other.text()}")
    lines += ["[Service]", hook["manifest"].text().strip(), "[Install]", "WantedBy=multi-user.target", ""]
    return "\n".join(lines)


def _carry_hook(hook: Field, target: Location, draft: Draft) -> None:
    if hook["disabled"].boolean():
        hook.omit("is disabled")
    elif hook["execContainer"] or not hook["manifest"].text():
        hook.omit("only a hook with a manifest becomes a systemd unit; run a container as a DaemonSet")
    else:
        name = _file_name(hook)
        name += "" if name.endswith(_UNIT_SUFFIXES) else ".service"
        used = [hook[key] for key in ("name", "manifest", "useRawManifest", "disabled")] + hook[
            "roles"
        ].each()
        _write(target, f"/etc/systemd/system/{name}", _unit(hook, name), "0644", draft, *used)
        draft.add((*target, "runcmd"), ["systemctl", "enable", "--now", "--no-block", name], hook["manifest"])
        hook.note(_CHECK_FOR_DEBIAN, Kind.CHECK)


def _merge(document: dict[str, object], content: Field, target: Location, draft: Draft) -> None:
    content.use()
    for key, value in document.items():
        held = draft.get((*target, key))
        if key in _LISTS and not isinstance(value, list):
            content.note(f"its {key} is not a list", Kind.LEFT)
        elif isinstance(value, list) and isinstance(held, list):
            # A command may be repeated on purpose, but another master's copy of the list is no repeat.
            held += [item for item in value if item not in held]
            draft.put((*target, key), held, content)
        else:
            draft.put((*target, key), value, content)


def _carry_user_data(part: Field, target: Location, draft: Draft) -> None:
    kind, content = part["type"].text(), part["content"]
    if kind == "text/x-shellscript":
        path = f"/usr/local/sbin/{_file_name(part)}"
        _write(target, path, content.text(), "0700", draft, content)
        draft.add((*target, "runcmd"), [path], content)
    elif kind == "text/cloud-boothook" and re.match(r"(?!#!)|#!.*\b(ba)?sh\b", content.text()):
        draft.add((*target, "bootcmd"), ["bash", "-c", content.text()], content)
    elif kind == "text/cloud-config" and isinstance(document := embedded(content.text()), dict):
        _merge(document, content, target, draft)
    else:
        part.omit("only shell scripts, shell boot hooks and valid cloud-config fit into cloudConfig")
        return
    part["name"].needs_no_setting("the parts of user data are merged into one cloud-config")
    part["type"].use()
    part.note(_CHECK_FOR_DEBIAN, Kind.CHECK)


def carry_cloud_config(manifest: Manifest, group: InstanceGroup, target: Location, draft: Draft) -> None:
    for packages in (manifest.spec["packages"], group.spec["packages"]):
        draft.copy_texts((*target, "packages"), packages)
        if packages.each():
            packages.note("are installed from Debian 13; check that it has them by these names", Kind.CHECK)
    if sysctls := manifest.spec["sysctlParameters"].each() + group.spec["sysctlParameters"].each():
        _write(target, _SYSCTL_FILE, "".join(f"{one.text()}\n" for one in sysctls), "0644", draft, *sysctls)
        draft.add((*target, "runcmd"), ["sysctl", "--ignore", "--load", _SYSCTL_FILE], *sysctls)
    for asset in _for_group(manifest, group, "fileAssets"):
        _carry_asset(asset, target, draft)
    for hook in _for_group(manifest, group, "hooks"):
        _carry_hook(hook, target, draft)
    for part in group.spec["additionalUserData"].each():
        _carry_user_data(part, target, draft)
