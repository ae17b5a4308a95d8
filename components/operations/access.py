"""Signs in to AWS for operations, with the same identity as the stack's AWS provider."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from .errors import OperationFailed


class Stored(BaseModel):
    """A model that is stored in Pulumi's state, where later releases must still be able to read it."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="ignore")

    def as_input(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


class AssumedRole(Stored):
    role_arn: str
    external_id: str | None = None
    session_name: str | None = None
    source_identity: str | None = None
    tags: dict[str, str] | None = None


class AwsAccess(Stored):
    """The AWS provider's settings that select its identity. Unset, the SDK's usual sources apply."""

    profile: str | None = None
    access_key: str | None = None
    secret_key: str | None = None
    token: str | None = None
    shared_config_files: list[str] = []
    shared_credentials_files: list[str] = []
    assume_roles: list[AssumedRole] = []
    endpoints: list[dict[str, str]] = []

    @classmethod
    def from_config(cls, values: Mapping[str, object]) -> "AwsAccess":
        """Read the `aws:` keys of a stack's config, in which a list may be parsed or JSON text."""
        own = {key.removeprefix("aws:"): value for key, value in values.items() if key.startswith("aws:")}
        lists = {to_camel(name) for name, field in cls.model_fields.items() if field.default == []}
        return cls.model_validate(
            {
                key: json.loads(value) if key in lists and isinstance(value, str) else value
                for key, value in own.items()
            }
        )


class Aws:
    """A signed-in AWS session and its clients. It imports botocore late, to keep previews quick."""

    def __init__(self, access: AwsAccess, region: str) -> None:
        self._region = region
        self._clients: dict[str, Any] = {}
        self._client_lock = threading.Lock()  # threads may share a client, but not a session
        self._endpoints = {service: url for table in access.endpoints for service, url in table.items()}
        try:
            self._session = _session(access, region)
            self.account: str = self.client("sts").get_caller_identity()["Account"]
        except (BotoCoreError, ClientError) as error:
            raise OperationFailed(f"Could not sign in to AWS: {error}") from None

    def client(self, service: str, *, is_optional: bool = False) -> Any:
        """Return a service's client. An optional one gives up soon: a closed network may lack it."""
        from botocore.config import Config

        with self._client_lock:
            if service not in self._clients:
                # Once throttled, an adaptive client slows all its requests down, not just the one.
                config = Config(retries={"mode": "adaptive", "max_attempts": 10}, max_pool_connections=32)
                if is_optional:
                    config = Config(retries={"mode": "standard"}, connect_timeout=3, read_timeout=10)
                self._clients[service] = self._session.create_client(
                    service, self._region, endpoint_url=self._endpoints.get(service), config=config
                )
            return self._clients[service]

    def assert_account(self, account: str) -> None:
        if self.account != account:
            raise OperationFailed(
                f"The cluster is in AWS account {account}, but Keelson would act in {self.account}. "
                "Set aws:profile or aws:assumeRoles in the config, or pass the Cluster an AwsAccess"
            )


def _session(access: AwsAccess, region: str) -> Any:
    import botocore.session

    session = botocore.session.Session(profile=access.profile)
    session.set_config_variable("region", region)
    for variable, files in (
        ("config_file", access.shared_config_files),
        ("credentials_file", access.shared_credentials_files),
    ):
        if files:
            session.set_config_variable(variable, files[-1])
    if access.access_key:
        session.set_credentials(access.access_key, access.secret_key, access.token)
    for role in access.assume_roles:
        session = _assume(session, role, region)
    return session


class _AssumedRoleCredentials:
    """A credential provider that renews its role's session, since a roll can outlast one."""

    METHOD = "assume-role"

    def __init__(self, fetcher: Any) -> None:
        self._fetcher = fetcher

    def load(self) -> Any:
        from botocore.credentials import DeferredRefreshableCredentials

        return DeferredRefreshableCredentials(self._fetcher.fetch_credentials, self.METHOD)


def _assume(source: Any, role: AssumedRole, region: str) -> Any:
    import botocore.session
    from botocore.credentials import AssumeRoleCredentialFetcher, CredentialResolver

    if source.get_credentials() is None:
        raise NoCredentialsError
    arguments = {
        "RoleSessionName": role.session_name or "keelson",
        "ExternalId": role.external_id,
        "SourceIdentity": role.source_identity,
        "Tags": [{"Key": key, "Value": value} for key, value in (role.tags or {}).items()],
    }
    given = {name: value for name, value in arguments.items() if value}
    fetcher = AssumeRoleCredentialFetcher(
        source.create_client, source.get_credentials(), role.role_arn, given
    )
    session = botocore.session.Session()
    session.set_config_variable("region", region)
    session.register_component("credential_provider", CredentialResolver([_AssumedRoleCredentials(fetcher)]))
    return session
