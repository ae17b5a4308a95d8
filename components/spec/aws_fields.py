"""The types of fields that name something in AWS, or hold one of its documents."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from . import names, values
from .fields import optional, or_empty


def _id(prefix: str, what: str) -> values.Reader[str]:
    return values.matching(rf"{prefix}-([0-9a-f]{{8}}|[0-9a-f]{{17}})", f"{what} such as {prefix}-0123abcd")


_policy_arn = values.matching(
    r"arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+",
    "a managed policy's ARN, arn:aws:iam::ACCOUNT:policy/NAME",
)
_key_arn = values.matching(
    r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+",
    "a KMS key's ARN, arn:aws:kms:REGION:ACCOUNT:key/ID (not an alias)",
)
_ssh_key = values.matching(
    r"(ssh|ecdsa|sk)-[\w@.-]+ AAAA[A-Za-z0-9+/]+=*( .*)?",
    "a line of a .pub file, such as ssh-ed25519 AAAA...",
)
_price = values.matching(r"\d+(\.\d+)?", "a price in US dollars an hour, such as 0.05")

VpcId = Annotated[str | None, optional(_id("vpc", "a VPC's id"))]
SubnetId = Annotated[str | None, optional(_id("subnet", "a subnet's id"))]
SecurityGroupIds = Annotated[
    list[str], or_empty(values.list_of(_id("sg", "a security group's id"), unique=True))
]
PolicyArn = Annotated[str | None, optional(_policy_arn)]
PolicyArns = Annotated[list[str], or_empty(values.list_of(_policy_arn, unique=True))]
Statements = Annotated[list[dict[str, Any]], or_empty(values.list_of(values.as_map))]
KeyArn = Annotated[str | None, optional(_key_arn)]
SshKeys = Annotated[list[str], or_empty(values.list_of(_ssh_key, unique=True))]
Tags = Annotated[dict[str, str], BeforeValidator(values.dotted_map_of(lambda _, value: values.text(value)))]
InstanceTypes = Annotated[list[str], or_empty(values.list_of(names.machine_type_name, unique=True))]
Price = Annotated[str | None, optional(lambda value: _price(values.text_or_number(value)))]
