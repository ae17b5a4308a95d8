"""The types of the fields that hold AWS ids, ARNs, tags, SSH keys and policy statements."""

import base64
from typing import Annotated, Any

from pydantic import BeforeValidator

from ..readers import names, values
from ..readers.deferred import or_output
from ..readers.statements import statements
from ..readers.tags import tag
from .fields import optional, or_empty


def _id(prefix: str, what: str) -> values.Reader[str]:
    pattern = rf"{prefix}-([0-9a-f]{{8}}|[0-9a-f]{{17}})"
    return or_output(values.matching(pattern, f"{what} such as {prefix}-0123abcd"))


_policy_arn = values.matching(
    r"arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+",
    "a managed policy's ARN, arn:aws:iam::ACCOUNT:policy/NAME",
)
_key_arn = values.matching(
    r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+",
    "a KMS key's ARN, arn:aws:kms:REGION:ACCOUNT:key/ID (not an alias)",
)
_ssh_line = values.matching(
    r"(ssh-(ed25519|rsa)|ecdsa-sha2-nistp\d+|sk-[\w@.-]+) AAAA([A-Za-z0-9+/]{4})*"
    r"([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?( .*)?",
    "a line of a .pub file, such as ssh-ed25519 AAAA...",
)
_topic_arn = values.matching(
    r"arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]{1,256}",
    "a standard SNS topic's ARN, arn:aws:sns:REGION:ACCOUNT:NAME",
)
# A folder goes into IAM policies, where * ? and $ have meanings.
_FOLDER = r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[\w.=-]{1,40}){0,3}"
_bucket_url = values.matching(
    rf"{_FOLDER}/?", "a bucket, s3://BUCKET, with up to three folders of letters, digits and . _ = -"
)
_backup_url = values.matching(rf"{_FOLDER}/etcd/[\w.=-]{{1,100}}", "a backup's URL, s3://BUCKET/etcd/NAME.db")
_price = values.matching(r"\d+(\.\d+)?", "a price in US dollars an hour, such as 0.05")


def _ssh_key(value: object) -> str:
    if "PRIVATE KEY" in str(value):
        raise ValueError("is a private key; give the line of its .pub file")
    line = _ssh_line(value.strip() if isinstance(value, str) else value)
    kind, encoded, *_ = line.split()
    # A key is a row of fields, each after its length in four bytes. The first repeats the key's kind.
    key, end, parts = base64.b64decode(encoded), 0, []
    while end < len(key):
        start = end + 4
        end = start + int.from_bytes(key[end:start])
        parts.append(key[start:end])
    if end != len(key) or len(parts) < 2 or parts[0] != kind.encode():
        raise ValueError(f"is not a whole {kind} key; copy the line of its .pub file again")
    return line


def _key_pair_name(value: object) -> str:
    if " AAAA" in str(value) or "PRIVATE KEY" in str(value):
        raise ValueError("must be the name of a key pair in EC2; a public key goes in sshPublicKeys")
    return values.matching("[ -~]{1,255}", "a key pair's name, of at most 255 ASCII characters")(value)


VpcId = Annotated[str | None, optional(_id("vpc", "a VPC's id"))]
SubnetId = Annotated[str | None, optional(_id("subnet", "a subnet's id"))]
SubnetIds = Annotated[list[str], or_empty(values.list_of(_id("subnet", "a subnet's id"), unique=True))]
SecurityGroupIds = Annotated[
    list[str], or_empty(values.list_of(_id("sg", "a security group's id"), unique=True))
]
PolicyArn = Annotated[str | None, optional(or_output(_policy_arn))]
PolicyArns = Annotated[list[str], or_empty(values.list_of(or_output(_policy_arn), unique=True))]
Statements = Annotated[list[dict[str, Any]], or_empty(statements)]
KeyArn = Annotated[str | None, optional(or_output(_key_arn))]
TopicArn = Annotated[str | None, optional(or_output(_topic_arn))]
BucketUrl = Annotated[str | None, optional(lambda value: _bucket_url(value).rstrip("/"))]
BackupUrl = Annotated[str | None, optional(_backup_url)]
KeyPairName = Annotated[str | None, optional(_key_pair_name)]
SshKeys = Annotated[list[str], or_empty(values.list_of(_ssh_key, unique=True))]
Tags = Annotated[dict[str, str], BeforeValidator(values.dotted_map_of(tag))]
InstanceTypes = Annotated[list[str], or_empty(values.list_of(names.machine_type_name, unique=True))]
Price = Annotated[str | None, optional(lambda value: _price(values.text_or_number(value)))]
