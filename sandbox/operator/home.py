"""Locates the operator's files in the state folder, and builds the variables that point programs at them."""

import configparser
import io
import os
from collections.abc import Iterable
from pathlib import Path

from ..aws.identity import OPERATOR_CREDENTIALS
from ..files import write_atomically
from ..paths import cache_dir, state_dir

# It guards nothing: the stacks hold keys to machines that exist only in this sandbox.
PASSPHRASE = "sandbox"
USERS_PREFIXES = ("AWS_", "PULUMI_", "KUBERNETES_SERVICE_")
USERS_NAMES = ("KUBECONFIG", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "GRPC_PROXY")


def folder() -> Path:
    return state_dir() / "operator"


def commands() -> Path:
    """Return the folder of the wrappers that come first on the operator's PATH."""
    return folder() / "bin"


def pulumi_home() -> Path:
    return folder() / "pulumi"


def checkpoints(project_name: str) -> Path:
    return folder() / "backend" / ".pulumi" / "stacks" / project_name


def kubeconfig() -> Path:
    return folder() / "kubeconfig"


def record_api_urls(urls: Iterable[str]) -> None:
    write_atomically(folder() / "api-urls", "\n".join(urls))


def api_urls() -> list[str]:
    record = folder() / "api-urls"
    return record.read_text().split() if record.exists() else []


def is_users_setting(name: str) -> bool:
    """True if the variable could lead a program to the user's real account, backend or cluster."""
    return name.startswith(USERS_PREFIXES) or name.upper() in USERS_NAMES


def aws_variables(api_url: str) -> dict[str, str]:
    return OPERATOR_CREDENTIALS | {
        "AWS_ENDPOINT_URL": api_url,
        # SDKs put the account's id before this one's host. Here that makes a user name, which is ignored.
        "AWS_ENDPOINT_URL_S3_CONTROL": api_url.replace("://", "://sandbox@"),
        "AWS_CONFIG_FILE": str(folder() / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def variables(api_url: str) -> dict[str, str]:
    return aws_variables(api_url) | {
        "KEELSON_SANDBOX_CACHE": str(cache_dir()),
        "KEELSON_SANDBOX_STATE": str(state_dir()),
        "KUBECONFIG": str(kubeconfig()),
        "KUBECACHEDIR": str(folder() / "kubectl-cache"),
        "PULUMI_HOME": str(pulumi_home()),
        "PULUMI_BACKEND_URL": f"file://{folder() / 'backend'}",
        "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        # Checkpoints stay on, since they let an interrupted update resume. Their backups needn't.
        "PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS": "true",
        "CHECKPOINT_DISABLE": "1",
    }


def add_profiles(names: Iterable[str]) -> None:
    """Define these AWS profiles, each with the keys of the sandbox's operator."""
    path = folder() / "aws-config"
    config = configparser.RawConfigParser()
    config.read(path)
    sections = {"default" if name == "default" else f"profile {_quoted(name)}" for name in names}
    if missing := sections - set(config.sections()):
        keys = {name.lower(): value for name, value in OPERATOR_CREDENTIALS.items() if "REGION" not in name}
        config.read_dict(dict.fromkeys(sorted(missing), keys))
        text = io.StringIO()
        config.write(text)
        write_atomically(path, text.getvalue())


def _quoted(profile: str) -> str:
    words = " ".join(profile.split())
    return f'"{words}"' if " " in words else words
