"""Puts the keys and etcd volumes that a cluster uses back into an export of its stack's state."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from cryptography.hazmat.primitives import serialization

from ..protocol import layout
from ..render.keys import DERIVED, certificate_name, secrets_key
from . import in_use
from .connection import ClusterConnection
from .errors import OperationFailed

Resource = dict[str, Any]

GUARD = "pulumi-python:dynamic/keelson:Guard"
KEY, CERTIFICATE = "tls:index/privateKey:PrivateKey", "tls:index/selfSignedCert:SelfSignedCert"


def repair(resources: list[Resource], connect: Callable[[dict[str, Any]], ClusterConnection]) -> list[str]:
    """Change the resources in place, and return a line for each change. Secrets must be in plain text."""
    changes: list[str] = []
    for pki in _live(resources, "keelson:index:Pki"):
        for guard in _live(resources, GUARD, parent=pki.get("parent")):
            connection = connect(_revealed(guard["inputs"]))
            changes += _repair_keys(resources, pki, in_use.keys(connection))
            changes += _repair_volumes(resources, connection)
    return changes


def _repair_keys(resources: list[Resource], pki: Resource, used: dict[str, str]) -> Iterator[str]:
    """Set the outputs that Keelson reads. A key's other forms, such as OpenSSH's, stay as they are."""
    if missing := [name for name in layout.FIRST_KEYS if name not in used]:
        raise OperationFailed(
            f"The cluster's bucket has no {missing[0]}, so nothing was changed. Put it back from keys.json "
            "in the backup bucket, and run this again."
        )
    wanted = {key: values for name, text in used.items() for key, values in _outputs(name, text, used)}
    for (kind, part), values in wanted.items():
        for resource in _live(resources, kind, parent=pki["urn"]):
            if _name(resource) == f"{_name(pki)}-{part}" and not _holds(resource, part, values):
                for side in (resource["inputs"], resource["outputs"]):
                    side |= {key: _like(side[key], value) for key, value in values.items() if key in side}
                yield f"{_name(resource)}: the {'key' if kind == KEY else 'certificate'} in use is put back"


def _outputs(name: str, text: str, used: dict[str, str]) -> Iterator[tuple[tuple[str, str], dict[str, str]]]:
    """Yield the type and name of each resource that a key in the bucket comes from, with its outputs."""
    if not (found := re.fullmatch(r"keys/.*/([a-z-]+)(?:\.(\d+))?\.key", name)):
        return
    kind, generation = found[1], int(found[2] or 0)
    part = f"{kind}-{generation}" if generation else kind
    if kind == "secrets":
        yield (KEY, part), {"privateKeyPem": DERIVED + text}
    elif kind == "service-account":
        signer = serialization.load_pem_private_key(text.encode(), None).public_key()
        public = signer.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        yield (KEY, part), {"privateKeyPem": text, "publicKeyPem": public.decode()}
    else:
        yield (KEY, part), {"privateKeyPem": text}
        if certificate := used.get(certificate_name(kind.removesuffix("-ca"), generation)):
            yield (CERTIFICATE, part), {"privateKeyPem": text, "certPem": certificate}


def _holds(resource: Resource, part: str, values: dict[str, str]) -> bool:
    held = {key: _revealed(resource["outputs"][key]) for key in values}
    if part.startswith("secrets"):
        return secrets_key(held["privateKeyPem"]) == secrets_key(values["privateKeyPem"])
    return held == values


def _repair_volumes(resources: list[Resource], connection: ClusterConnection) -> Iterator[str]:
    """Have each volume's resource name the one in use. The blank one is then the one to delete."""
    for resource in _live(resources, "aws:ebs/volume:Volume"):
        tags, blank = _revealed(resource["inputs"].get("tags", {})), resource["id"]
        if tags.get(layout.CLUSTER_TAG) != connection.names.cluster or layout.ETCD_TAG not in tags:
            continue
        cluster = tags[layout.ETCD_TAG]
        host = tags["Name"].removeprefix(f"{connection.names.cluster}-").removesuffix(f"-etcd-{cluster}")
        used = in_use.volume(connection, cluster, host)
        if not (used and used != blank and in_use.exists(connection, used)):
            continue
        doomed = next(
            (one for one in resources if (one["urn"], one.get("id")) == (resource["urn"], used)), None
        )
        if doomed is None:
            raise OperationFailed(
                f"The state has lost {used}, which holds etcd {cluster} on {host}, and nothing was changed. "
                f"Put its id in place of {blank} with `pulumi stack export` and `import`, and run this again."
            )
        for key in ("id", "inputs", "outputs"):
            resource[key], doomed[key] = doomed[key], resource[key]
        yield f"{_name(resource)}: {used} is put back. The next `pulumi up` deletes the blank {blank}"


def _live(resources: list[Resource], kind: str, parent: str | None = None) -> list[Resource]:
    """Return the resources of this type, without those that have been replaced and wait to be deleted."""
    found = [resource for resource in resources if resource["type"] == kind and not resource.get("delete")]
    return [resource for resource in found if parent in (None, resource.get("parent"))]


def _name(resource: Resource) -> str:
    return str(resource["urn"].split("::", 3)[3])


def _is_secret(value: Any) -> bool:
    return isinstance(value, dict) and "plaintext" in value


def _revealed(value: Any) -> Any:
    if _is_secret(value):
        return _revealed(json.loads(value["plaintext"]))
    if isinstance(value, dict):
        return {key: _revealed(item) for key, item in value.items()}
    return list(map(_revealed, value)) if isinstance(value, list) else value


def _like(old: Any, text: str) -> Any:
    """Return the text as a value of the state, which is a secret if the old one is."""
    return old | {"plaintext": json.dumps(text)} if _is_secret(old) else text
