"""Pulls from ECR as the machine's role. The agent itself is the kubelet's credential provider."""

import base64
import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...protocol.ecr import HOSTS, region_of
from ...protocol.errors import Failure
from .. import aws
from ..machine import Machine
from ..system import ARCHIVE, run, write

COMMAND = "ecr-credentials"
PROVIDER = Path("/usr/local/lib/keelson/keelson-ecr")
CONFIG = Path("/etc/keelson/credential-providers.json")
PROTOCOL = "credentialprovider.kubelet.k8s.io/v1"


def install_provider() -> list[str]:
    """Set the agent up as the kubelet's credential provider, and return the kubelet's flags for it."""
    provider = {
        "name": PROVIDER.name,
        "apiVersion": PROTOCOL,
        "matchImages": HOSTS,
        "defaultCacheDuration": "1h",
        "args": [str(ARCHIVE), COMMAND],
    }
    header = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
    write(CONFIG, json.dumps(header | {"providers": [provider]}))
    if not PROVIDER.is_symlink():
        PROVIDER.parent.mkdir(parents=True, exist_ok=True)
        PROVIDER.symlink_to(sys.executable)
    return [
        f"--image-credential-provider-config={CONFIG}",
        f"--image-credential-provider-bin-dir={PROVIDER.parent}",
    ]


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """Return the credentials that the kubelet asks for. It may cache them for half of their lifetime."""
    image = request["image"]
    user, password, expires = _log_in(image)
    return {
        "apiVersion": PROTOCOL,
        "kind": "CredentialProviderResponse",
        "cacheKeyType": "Registry",
        "cacheDuration": f"{max(0, (expires - datetime.now(UTC)).total_seconds()) // 2:.0f}s",
        "auth": {image.partition("/")[0]: {"username": user, "password": password}},
    }


def pull_pause_image(machine: Machine) -> None:
    """Pull and pin the pause image, since containerd would try to pull it without credentials."""
    image, images = machine.node.pause_image, ("ctr", "--namespace=k8s.io", "images")
    if image not in run(*images, "list", "--quiet").split():
        user, password, _ = _log_in(image)
        pinned = "--label=io.cri-containerd.pinned=pinned"
        run(*images, "pull", f"--user={user}:{password}", pinned, image, timeout=300)


def _log_in(image: str) -> tuple[str, str, datetime]:
    region = region_of(image)
    if region is None:
        raise Failure(f"{image} is not in an ECR registry")
    grant = aws.client("ecr", region).get_authorization_token()["authorizationData"][0]
    user, _, password = base64.b64decode(grant["authorizationToken"]).decode().partition(":")
    return user, password, grant["expiresAt"]
