"""Finds, in a kubelet's journal, the pods that wait for an image."""

import re
from collections.abc import Collection

PULL_FAILURES = "ErrImagePull|ImagePullBackOff"

_POD = re.compile(r'"Error syncing pod.* pod="(?P<namespace>[^"/]+)/(?P<name>[^"]+)" podUID="(?P<uid>[^"]+)"')


def without_images(journal: str, log_folders: Collection[str]) -> set[str]:
    """Return the pods as namespace/name, leaving out deleted ones: those with no folder in /var/log/pods."""
    found = (_POD.search(line) for line in journal.splitlines() if re.search(PULL_FAILURES, line))
    return {
        f"{pod['namespace']}/{pod['name']}" for pod in found if pod and "_".join(pod.groups()) in log_folders
    }
