"""The state that all parts of the agent share: this machine's settings, identity, status and AWS clients."""

import logging
import threading
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ..protocol import layout
from ..protocol.bucket import Bucket
from ..protocol.errors import Failure
from ..protocol.eviction import Drain
from ..protocol.machine_files import Files
from ..protocol.settings import NodeSettings, Settings
from ..protocol.status import Phase, Status
from ..protocol.trust import Trust
from . import aws, metadata
from .metadata import Identity

log = logging.getLogger(__name__)


class Machine:
    def __init__(self, settings: Settings, identity: Identity) -> None:
        self.settings = settings
        self.identity = identity
        self.bucket = Bucket(self._client("s3"), settings.bucket)
        self.cluster: dict[str, Any] = {}
        self.group: dict[str, Any] = {}
        self.status = Status(metadata_endpoint=metadata.endpoint())
        self.trust = Trust()  # the keys that it holds. The boot's first steps set it
        self.has_unsent_status = False  # the bucket has not got the latest status
        self.drain = Drain()  # of its own Node, when AWS is about to terminate it
        self._reporting = threading.Lock()

    @property
    def files(self) -> Files:
        """Keelson's files of user data, as they were when this agent started."""
        return self.status.files

    @cached_property
    def ec2(self) -> Any:
        return self._client("ec2")

    @cached_property
    def autoscaling(self) -> Any:
        return self._client("autoscaling")

    @cached_property
    def cloudwatch(self) -> Any:
        return self._client("cloudwatch")

    @property
    def node(self) -> NodeSettings:
        assert self.settings.node is not None
        return self.settings.node

    @property
    def node_name(self) -> str:
        return {
            "ip": self.identity.address,
            "privateDns": self.identity.private_dns_name,
            "instanceId": self.identity.instance_id,
        }[self.node.name_by]

    @property
    def is_ready(self) -> bool:
        return self.status.phase == Phase.READY

    @property
    def is_leaving(self) -> bool:
        return self.status.phase == Phase.LEAVING

    def refresh(self) -> None:
        """Reread from the bucket the settings that can change without replacing the machine."""
        self.cluster = self.require(layout.CLUSTER_CONFIG)
        self.group = self.require(layout.group_config(self.settings.group))

    def require(self, key: str) -> dict[str, Any]:
        document: dict[str, Any] | None = self.bucket.read(key)
        if document is None:
            raise Failure(f"s3://{self.bucket.name}/{key} does not exist")
        return document

    def report(self, kind: layout.ReportKind, document: object) -> None:
        self.bucket.write(layout.report(self.group["roleId"], self.identity.instance_id, kind), document)

    def report_status(self, **changes: Any) -> None:
        """Change these fields of the status, and write it to the bucket."""
        with self._reporting:
            if self.is_leaving:
                changes.pop("phase", None)  # a machine that is being terminated stays so
            self.status = replace(
                self.status, **changes, updated=datetime.now(UTC).isoformat(timespec="seconds")
            )
            self.has_unsent_status = True
            if not self.group:
                self.refresh()
            self.report("status", self.status.to_document())
            self.has_unsent_status = False

    def try_to_report(self, **changes: Any) -> None:
        """Report like `report_status`, but only log a failure. The changes go out with the next report."""
        try:
            self.report_status(**changes)
        except Exception as error:  # the warning reaches the console, which the operator reads instead
            log.warning("could not report status: %s", error)

    def report_problem(self, duty: str, problem: str | None) -> None:
        """Name a failing duty in the status, or take it out again if `problem` is None."""
        with self._reporting:
            problems = {**self.status.problems, duty: problem}
            self.status = replace(
                self.status, problems={name: text for name, text in problems.items() if text}
            )
        self.try_to_report()

    def _client(self, service: str) -> Any:
        return aws.client(service, self.settings.region)
