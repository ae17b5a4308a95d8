"""Keeps the sandbox's copy of a stack file, without the secrets and settings that lead to real accounts."""

import base64
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from .. import progress
from ..aws.identity import ACCOUNT_ID
from ..errors import SandboxError
from ..files import write_atomically
from . import home

PLACEHOLDER = "sandbox-placeholder"
SECRETS_SETTINGS = ("secretsprovider", "encryptedkey", "encryptionsalt", "environment")
# They say who to be or where to connect. In the sandbox there is one account, and one way to it.
AWS_SETTINGS = (
    *("accessKey", "secretKey", "token", "sharedConfigFiles", "sharedCredentialsFiles"),
    *("assumeRoleWithWebIdentity", "allowedAccountIds", "forbiddenAccountIds"),
    *("endpoints", "httpProxy", "httpsProxy", "noProxy", "customCaBundle", "ec2MetadataServiceEndpoint"),
)
FOREIGN_ACCOUNT = re.compile(rf"(?<=:iam::)(?!{ACCOUNT_ID})\d{{12}}")
STRING = "tag:yaml.org,2002:str"


def refresh(source: Path, copy: Path) -> None:
    """Copy the stack file if it is new or changed. Otherwise keep the copy, with any edits made to it."""
    record = home.folder() / "copied" / hashlib.sha256(bytes(source)).hexdigest()
    last = json.loads(record.read_text()) if record.exists() else None
    have_copy = copy.exists() and not copy.is_symlink()
    if source.exists():
        try:
            content = source.read_bytes()
        except OSError as error:
            raise SandboxError(f"{source} can't be read: {error.strerror}.") from error
        digest = hashlib.sha256(content).hexdigest()
        if not (have_copy and last and last["digest"] == digest):
            if have_copy and _config(copy) != (last["config"] if last else {}):
                progress.say(
                    f"{source} has changed, which supersedes the config that was set in the sandbox."
                )
            write_atomically(copy, _for_rehearsal(content, source))
            _confine(copy, source)
            write_atomically(record, json.dumps({"digest": digest, "config": _config(copy)}))
            return
    elif last:
        copy.unlink(missing_ok=True)
        record.unlink()
    if copy.exists():
        _confine(copy, source)


def _confine(copy: Path, source: Path) -> None:
    """Remove from the copy the AWS credentials, endpoints and accounts that lead outside the sandbox."""
    if not (document := _parse(copy.read_bytes())):
        return
    if dropped := _drop_aws_settings(document):
        progress.say(f"{source.name}: rehearsing without {', '.join(dropped)}.")
    if moved := _move_roles(document):
        progress.say(f"{source.name}: roles are assumed in the sandbox's account, {ACCOUNT_ID}.")
    if dropped or moved:
        write_atomically(copy, _serialise(document, source))
    if isinstance(profile := _child(_child(document, "config"), "aws:profile"), yaml.ScalarNode):
        home.add_profiles([profile.value, PLACEHOLDER])


def _for_rehearsal(content: bytes, source: Path) -> bytes:
    """Strip a stack file's secrets and AWS settings.

    It edits YAML nodes, as reloading turns 1.30 into 1.3.
    """
    if not (document := _parse(content)):
        return content
    dropped = _drop(document, SECRETS_SETTINGS) + _drop_aws_settings(document)
    secrets = _secrets(_child(document, "config"), "", set())
    if not dropped and not secrets:
        return content
    if secrets:
        salt, placeholder = _encrypted_placeholder()
        document.value.append((yaml.ScalarNode(STRING, "encryptionsalt"), yaml.ScalarNode(STRING, salt)))
        for ciphertext in secrets.values():
            ciphertext.tag, ciphertext.value = STRING, placeholder
        progress.say(f'{source.name}: the secrets {", ".join(secrets)} are "{PLACEHOLDER}" in the sandbox.')
    if notable := [name for name in dropped if name != "encryptionsalt"]:
        progress.say(f"{source.name}: rehearsing without {', '.join(notable)}.")
    return _serialise(document, source)


def _parse(content: bytes) -> yaml.MappingNode | None:
    """Parse a stack file, or return None if it is broken. The program that reads it will report that."""
    try:
        document = yaml.compose(content, yaml.SafeLoader)
    except yaml.YAMLError:
        return None
    return document if isinstance(document, yaml.MappingNode) else None


def _serialise(document: yaml.MappingNode, source: Path) -> bytes:
    text = yaml.serialize(document, allow_unicode=True)
    return (json.dumps(yaml.safe_load(text), indent=2) if source.suffix == ".json" else text).encode()


def _config(file: Path) -> Any:
    try:
        document = yaml.load(file.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError:
        return {}
    return (document.get("config") if isinstance(document, dict) else None) or {}


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in entries if key.value == name), None)


def _drop(node: yaml.Node | None, names: tuple[str, ...]) -> list[str]:
    if not isinstance(node, yaml.MappingNode):
        return []
    dropped = [key.value for key, _ in node.value if key.value in names]
    node.value = [(key, value) for key, value in node.value if key.value not in names]
    return dropped


def _drop_aws_settings(document: yaml.MappingNode) -> list[str]:
    return _drop(_child(document, "config"), tuple(f"aws:{name}" for name in AWS_SETTINGS))


def _move_roles(document: yaml.MappingNode) -> bool:
    """Rewrite the ARNs of roles to assume so that they are in the sandbox's account. True if any changed."""
    config = _child(document, "config")
    chain = _child(config, "aws:assumeRoles")
    roles = [_child(config, "aws:assumeRole"), *(chain.value if isinstance(chain, yaml.SequenceNode) else ())]
    moved = False
    # `pulumi config set` without --path leaves the whole setting as JSON in one string.
    for node in (chain, *roles, *(_child(role, "roleArn") for role in roles)):
        if isinstance(node, yaml.ScalarNode):
            node.value, count = FOREIGN_ACCOUNT.subn(ACCOUNT_ID, node.value)
            moved |= bool(count)
    return moved


def _secrets(node: yaml.Node | None, path: str, seen: set[int]) -> dict[str, yaml.Node]:
    """Return the YAML node of each secret's ciphertext, by its config path."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
        return {}
    seen.add(id(node))
    if len(node.value) == 1 and isinstance(ciphertext := _child(node, "secure"), yaml.ScalarNode):
        return {path: ciphertext}
    if isinstance(node, yaml.MappingNode):
        children = [(f"{path}.{key.value}".removeprefix("."), value) for key, value in node.value]
    else:
        children = [(f"{path}[{index}]", item) for index, item in enumerate(node.value)]
    return {found: text for name, child in children for found, text in _secrets(child, name, seen).items()}


def _encrypted_placeholder() -> tuple[str, str]:
    """Return an `encryptionsalt` and the placeholder encrypted with it, in Pulumi's passphrase format."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    record = home.folder() / "placeholder.json"
    if not record.exists():
        salt = os.urandom(8)
        cipher = AESGCM(hashlib.pbkdf2_hmac("sha256", home.PASSPHRASE.encode(), salt, 1_000_000))

        def encode(*parts: bytes) -> str:
            return ":".join(["v1", *(base64.b64encode(part).decode() for part in parts)])

        def encrypt(text: str) -> str:
            nonce = os.urandom(12)
            return encode(nonce, cipher.encrypt(nonce, text.encode(), None))

        write_atomically(record, json.dumps([f"{encode(salt)}:{encrypt('pulumi')}", encrypt(PLACEHOLDER)]))
    encryption_salt, placeholder = json.loads(record.read_text())
    return encryption_salt, placeholder
