"""A bucket, EC2, a Kubernetes API and a machine, all in memory."""

import hashlib
import io
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace
from urllib.parse import parse_qs

from botocore.exceptions import ClientError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from pulumi_keelson.agent.machine import Machine
from pulumi_keelson.agent.metadata import Identity
from pulumi_keelson.agent.trust import certificates
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.instances import Instance
from pulumi_keelson.render.user_data import agent_settings
from tests.render.specs import NAMES, group_of, spec_of


def aws_error(code, message=""):
    return ClientError({"Error": {"Code": code, "Message": message}}, "Operation")


class Clock:
    """Stands in for the time module: sleeping takes no time."""

    def __init__(self):
        self.now, self.on_sleep = 0, lambda: None

    def monotonic(self):
        return self.now

    def time(self):
        return 1e9 + self.now

    def sleep(self, seconds):
        self.now += seconds
        self.on_sleep()


class S3:
    def __init__(self):
        self.objects, self.modified = {}, {}

    def _version(self, place):
        return hashlib.sha256(self.objects[place]).hexdigest() if place in self.objects else None

    def get_object(self, Bucket, Key):
        if (Bucket, Key) not in self.objects:
            raise aws_error("NoSuchKey")
        content = self.objects[Bucket, Key]
        return {
            "Body": io.BytesIO(content),
            "ContentLength": len(content),
            "ETag": self._version((Bucket, Key)),
        }

    def put_object(self, Bucket, Key, Body, IfMatch=None, IfNoneMatch=None):
        if (IfMatch or IfNoneMatch) and self._version((Bucket, Key)) != IfMatch:
            raise aws_error("PreconditionFailed")
        self.objects[Bucket, Key] = Body if isinstance(Body, bytes) else Body.read()
        self.modified[Bucket, Key] = datetime.now(UTC)

    def delete_object(self, Bucket, Key):
        self.objects.pop((Bucket, Key), None)

    def get_paginator(self, name):
        def paginate(Bucket, Prefix):
            keys = sorted(key for bucket, key in self.objects if bucket == Bucket and key.startswith(Prefix))
            sizes = {key: len(self.objects[Bucket, key]) for key in keys}
            found = [
                {"Key": k, "LastModified": self.modified.get((Bucket, k)), "Size": sizes[k]} for k in keys
            ]
            return [{"Contents": [entry]} for entry in found]

        return SimpleNamespace(paginate=paginate)


def instance(number, role="worker", group=None, revision="current", zone="a"):
    return Instance(
        f"i-{number}", f"10.0.0.{number}", f"ip-10-0-0-{number}.internal", zone, group or role, role, revision
    )


class Ec2:
    FIELDS = {
        "instance-id": "InstanceId",
        "private-ip-address": "PrivateIpAddress",
        "private-dns-name": "PrivateDnsName",
    }
    has_impaired_zone = False

    def __init__(self, *ours, foreign=None):
        """`foreign` holds the states of instances that are not the cluster's, by id."""
        self.ours, self.foreign, self.calls = ours, foreign or {}, []

    def get_paginator(self, name):
        return self

    def paginate(self, Filters, PaginationConfig=None, InstanceIds=()):
        asked = {one["Name"]: one["Values"] for one in Filters}
        asked |= {"instance-id": InstanceIds} if InstanceIds else {}
        if self.has_impaired_zone and not InstanceIds:
            raise ClientError({"ResponseMetadata": {"HTTPStatusCode": 503}}, "DescribeInstances")
        assert sum(map(len, asked.values())) <= 200
        self.calls.append(asked)
        found = list(map(self._described, self.ours))
        if f"tag:{layout.CLUSTER_TAG}" not in asked:
            found += [{"InstanceId": id, "State": {"Name": state}} for id, state in self.foreign.items()]
        for name, field in self.FIELDS.items():
            found = [one for one in found if name not in asked or one.get(field) in asked[name]]
        return [{"Reservations": [{"Instances": found}]}]

    def _described(self, one):
        tags = {layout.GROUP_TAG: one.group, layout.ROLE_TAG: one.role, layout.REVISION_TAG: one.revision}
        return {
            "InstanceId": one.id,
            "State": {"Name": "running"},
            "PrivateIpAddress": one.address,
            "PrivateDnsName": one.private_dns_name,
            "Placement": {"AvailabilityZone": one.zone},
            "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
        }


def merge_patched(document, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return deepcopy(patch)
    held = document if isinstance(document, dict) else {}
    changed = {key: merge_patched(held.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (held | changed).items() if value is not None}


def node(name, instance_id, ready=True):
    return {
        "metadata": {"name": name, "uid": f"uid-{instance_id}", "resourceVersion": "1"},
        "spec": {"providerID": f"aws:///a/{instance_id}"} if instance_id else {},
        "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
    }


class Kubernetes:
    def __init__(self):
        self.objects = {}

    def add(self, collection, *documents):
        for document in documents:
            self.objects.setdefault(f"{collection}/{document['metadata']['name']}", document)

    def listed(self, collection):
        prefix = f"{collection}/"
        return {
            path.removeprefix(prefix): doc for path, doc in self.objects.items() if path.startswith(prefix)
        }

    def get(self, path):
        collection, _, query = path.partition("?")
        without = parse_qs(query).get("labelSelector", ["!"])[0].removeprefix("!")
        items = [
            doc
            for doc in self.listed(collection).values()
            if without not in doc["metadata"].get("labels", {})
        ]
        return {"items": deepcopy(items), "metadata": {"resourceVersion": "1"}}

    def next_event(self, query, version):
        return None

    def send(self, method, path, body=None, tolerate=()):
        if method == "GET" and "?" in path:
            return self.get(path)
        if method == "POST":
            self.add(path, body | {"metadata": {"resourceVersion": "1", **body["metadata"]}})
            return body
        if method == "PUT":  # to a subresource
            path = path.rpartition("/")[0]
            self.objects[path] = deepcopy(body)
        elif method == "PATCH":
            self.objects[path] = merge_patched(self.objects[path], body)
        elif method == "DELETE":
            assert body["preconditions"]["uid"] == self.objects.pop(path)["metadata"]["uid"]
        return deepcopy(self.objects.get(path))


@cache
def authority(name):
    """Its certificate and key."""
    key, now = certificates.new_key(), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now + timedelta(days=9999))
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    return pem, certificates.key_pem(key)


@cache
def settings_of(group, etcd="masters"):
    shape = {"masters": {"count": 3}, "apiServers": {"count": 1}, "nodeGroups": {"web": {}}}
    spec = spec_of(**shape, etcd={"main": {"placement": etcd}})
    return agent_settings(spec, group_of(spec, group), NAMES)


class FakeMachine(Machine):
    """The real one, but for where its identity and its AWS clients come from."""

    def __init__(self, group="master-0", number=1, s3=None, etcd="masters"):
        self._s3, own = s3 or S3(), instance(number)
        identity = Identity(own.id, own.address, own.private_dns_name, own.zone, "m6i.large", "mac")
        super().__init__(settings_of(group, etcd), identity)
        for name, key in layout.AUTHORITY_KEYS.items():
            self._s3.put_object(self.bucket.name, key, authority(name)[1].encode())
        cluster = {
            "authorities": {name: authority(name)[0] for name in layout.AUTHORITY_KEYS},
            "backups": {"bucket": "backups", "intervalMinutes": 60, "keep": 3},
        }
        self.bucket.write(layout.CLUSTER_CONFIG, cluster)
        self.bucket.write(layout.group_config(group), {"roleId": "AROA", "address": own.address})
        self.refresh()

    def _client(self, service):
        return {"s3": self._s3}[service]
