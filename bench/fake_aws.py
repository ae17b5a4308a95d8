"""Fakes S3, EC2 and Auto Scaling in memory, counting requests and keeping AWS's page and batch sizes."""

import base64
import io
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from botocore.exceptions import ClientError

from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.requests import Answer, Resolve

ROLE_ID = "AROA"
Document = dict[str, Any]


class Meter:
    """Counts requests, and stands in for the time module: sleeping takes no time."""

    def __init__(self) -> None:
        self.now = 0.0
        self.on_sleep: Callable[[], None] = lambda: None
        self.requests: Counter[tuple[str, int]] = Counter()  # by service and second
        self.turns: Callable[[float], None] | None = None  # how threads sleep, while there are several

    def count(self, service: str) -> None:
        self.requests[service, int(self.now)] += 1

    def pages(self, service: str, items: list[Any], size: int) -> Iterator[list[Any]]:
        for start in range(0, max(len(items), 1), size):
            self.count(service)
            yield items[start : start + size]

    def take(self) -> Counter[tuple[str, int]]:
        taken, self.requests = self.requests, Counter()
        return taken

    def monotonic(self) -> float:
        return self.now

    def sleep(self, seconds: float) -> None:
        (self.turns or self.advance)(seconds)

    def advance(self, seconds: float) -> None:
        self.now += seconds
        self.on_sleep()


@dataclass
class Group:
    minimum: int
    desired: int
    maximum: int
    role: str = "worker"
    pinned: int = 1
    lifecycles: dict[str, str] = field(default_factory=dict)


def _refusal(code: str) -> ClientError:
    return ClientError({"Error": {"Code": code}}, "the fake")


class FakeAws:
    """Serves as the client of every service. A group and its launch template have the same name."""

    def __init__(self, meter: Meter, prefix: str) -> None:
        self.meter, self.prefix = meter, prefix
        self.objects: dict[str, bytes] = {}
        self.groups: dict[str, Group] = {}
        self.instances: dict[str, Document] = {}
        self.changed: set[str] = set()  # groups that may have to launch or terminate machines
        self.versions: dict[int, tuple[str, str]] = {}  # of every template: its revision and user data
        self.on_request: Callable[[str, Document], None] = lambda _instance_id, _request: None
        self._launched = 0

    def client(self, _service: str) -> "FakeAws":
        return self

    def get_paginator(self, operation: str) -> SimpleNamespace:
        return SimpleNamespace(paginate=getattr(self, f"_{operation}"))

    def store(self, key: str, document: object) -> None:
        self.objects[key] = json.dumps(document).encode()

    def launch(self, name: str) -> Document:
        self._launched += 1
        group, number = self.groups[name], self._launched
        revision, _ = self.versions[group.pinned]
        tags = {layout.GROUP_TAG: name, layout.ROLE_TAG: group.role, layout.REVISION_TAG: revision}
        instance = self.instances[f"i-{number}"] = {
            "InstanceId": f"i-{number}",
            "PrivateIpAddress": f"10.0.{number // 256}.{number % 256}",
            "PrivateDnsName": f"ip-{number}.internal",
            "Placement": {"AvailabilityZone": "abc"[number % 3]},
            "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
        }
        group.lifecycles[f"i-{number}"] = "InService"
        return instance

    def get_object(self, Bucket: str, Key: str) -> Document:
        self.meter.count("S3")
        if Key not in self.objects:
            raise _refusal("NoSuchKey")
        return {"Body": io.BytesIO(self.objects[Key]), "ETag": ""}

    def put_object(self, Bucket: str, Key: str, Body: bytes) -> None:
        self.meter.count("S3")
        self.objects[Key] = Body
        asked, _, request_id = Key.removeprefix(layout.REQUESTS).partition("/")
        if Key.startswith(layout.inbox(asked)):  # the machine answers at once
            self.on_request(asked, json.loads(Body))
            result = "an address" if json.loads(Body)["action"] == Resolve.action else None
            self.store(layout.answer(ROLE_ID, asked, request_id), Answer(request_id, result).to_document())

    def delete_object(self, Bucket: str, Key: str) -> None:
        self.meter.count("S3")
        self.objects.pop(Key, None)

    def _list_objects_v2(self, Bucket: str, Prefix: str) -> Iterator[Document]:
        found = [
            {"Key": key, "LastModified": datetime.now(UTC)} for key in self.objects if key.startswith(Prefix)
        ]
        return ({"Contents": page} for page in self.meter.pages("S3", found, 1000))

    def _describe_instances(self, Filters: list[Document], PaginationConfig: Document) -> Iterator[Document]:
        if sum(len(found["Values"]) for found in Filters) > 200:
            raise _refusal("FilterLimitExceeded")
        wanted = defaultdict(set, {found["Name"]: set(found["Values"]) for found in Filters})
        found = list(self.instances.values())
        for name, key in (("instance-id", "InstanceId"), ("private-ip-address", "PrivateIpAddress")):
            if values := wanted[name]:
                found = [instance for instance in found if instance[key] in values]
        for key in (layout.ROLE_TAG, layout.GROUP_TAG):
            if tags := [{"Key": key, "Value": value} for value in wanted[f"tag:{key}"]]:
                found = [instance for instance in found if any(tag in tags for tag in instance["Tags"])]
        pages = self.meter.pages("EC2", found, min(PaginationConfig["PageSize"], 1000))
        return ({"Reservations": [{"Instances": page}]} for page in pages)

    def _describe_launch_templates(self, LaunchTemplateIds: list[str]) -> Iterator[Document]:
        found = [
            {"LaunchTemplateId": n, "DefaultVersionNumber": self.groups[n].pinned} for n in LaunchTemplateIds
        ]
        return ({"LaunchTemplates": page} for page in self.meter.pages("EC2", found, 200))

    def describe_launch_template_versions(self, LaunchTemplateId: str, Versions: list[str]) -> Document:
        self.meter.count("EC2")
        revision, user_data = self.versions[int(Versions[0])]
        tagged = [{"Tags": [{"Key": layout.REVISION_TAG, "Value": revision}]}]
        data = {"TagSpecifications": tagged, "UserData": base64.b64encode(user_data.encode()).decode()}
        return {"LaunchTemplateVersions": [{"LaunchTemplateData": data}]}

    def modify_launch_template(self, LaunchTemplateId: str, DefaultVersion: str) -> None:
        self.meter.count("EC2")
        self.groups[LaunchTemplateId].pinned = int(DefaultVersion)

    def _describe_auto_scaling_groups(
        self, AutoScalingGroupNames: list[str], PaginationConfig: Document
    ) -> list[Document]:
        self.meter.count("Auto Scaling")
        if len(AutoScalingGroupNames) > min(PaginationConfig["PageSize"], 100):
            raise _refusal("ValidationError")
        found = []
        for name in AutoScalingGroupNames:
            group = self.groups[name.removeprefix(self.prefix)]
            members = [{"InstanceId": key, "LifecycleState": now} for key, now in group.lifecycles.items()]
            sizes = {"MinSize": group.minimum, "DesiredCapacity": group.desired, "MaxSize": group.maximum}
            found.append({"AutoScalingGroupName": name, "Instances": members, **sizes})
        return [{"AutoScalingGroups": found}]

    def _changing(self, name: str) -> Group:
        self.meter.count("Auto Scaling")
        self.changed.add(name.removeprefix(self.prefix))
        return self.groups[name.removeprefix(self.prefix)]

    def update_auto_scaling_group(self, AutoScalingGroupName: str, **sizes: int) -> None:
        group = self._changing(AutoScalingGroupName)
        group.minimum, group.maximum = sizes["MinSize"], sizes["MaxSize"]
        group.desired = sizes.get("DesiredCapacity", group.desired)

    def terminate_instance_in_auto_scaling_group(
        self, InstanceId: str, ShouldDecrementDesiredCapacity: bool
    ) -> None:
        tags = {tag["Key"]: tag["Value"] for tag in self.instances[InstanceId]["Tags"]}
        group = self._changing(tags[layout.GROUP_TAG])
        group.desired -= ShouldDecrementDesiredCapacity
        group.lifecycles[InstanceId] = "Terminating:Wait"

    def complete_lifecycle_action(self, AutoScalingGroupName: str, InstanceId: str, **_others: str) -> None:
        del self._changing(AutoScalingGroupName).lifecycles[InstanceId], self.instances[InstanceId]
