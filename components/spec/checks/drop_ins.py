"""Checks the files that a group's cloudConfig writes for containerd."""

import posixpath

from ...protocol import containerd
from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..topology import NODE_ROLES, Group


def check_drop_ins(spec: ClusterSpec, group: Group, report: Report) -> None:
    texts: dict[str, str] = {}
    places = {}
    for index, file in enumerate(group.machine.cloud_config.get("write_files") or []):
        path, place = posixpath.normpath(file["path"]), join(group.path, "cloudConfig", "write_files", index)
        if not path.startswith(f"{containerd.DROP_IN_FOLDER}/"):
            continue
        if group.role not in NODE_ROLES:
            report.warn(place, "has no effect: these machines run no containerd")
        elif posixpath.dirname(path) != containerd.DROP_IN_FOLDER or not path.endswith(".toml"):
            report.warn(place, f"is never read; name it {containerd.DROP_IN_FOLDER}/NAME.toml")
        elif file.get("encoding", "text/plain") == "text/plain":  # the agent checks any other
            earlier = texts.get(path, "") if file.get("append") else ""
            texts[path], places[path] = earlier + file.get("content", ""), place
    try:
        containerd.config(spec.containerd_version, "", texts)
    except containerd.BadDropIn as error:
        report.error(places[error.path], str(error), ["containerdVersion"])
