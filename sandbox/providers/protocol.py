"""The part of Terraform's plugin protocol, version 5, that the bridge speaks.

Only the numbers and types have to agree with Terraform's, so messages of one layout share an entry.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "tfplugin5.Provider"
ERROR = 1  # a diagnostic's severity
NESTINGS = {2: "list", 3: "set", 4: "map"}  # in the others, a block is a single object

# Each field is "number name type". A type that ends in * is repeated.
MESSAGES = {
    "Empty": "",
    "Value": "1 msgpack bytes",
    "Step": "1 attribute string, 2 key string, 3 index int64",
    "Path": "1 steps Step*",
    "Diagnostic": "1 severity int32, 2 summary string, 3 detail string, 4 path Path",
    "Attribute": "1 name string, 2 type bytes, 4 required bool, 5 optional bool, 6 computed bool,"
    "7 sensitive bool",
    "NestedBlock": "1 name string, 2 block Block, 3 nesting int32",
    "Block": "2 attributes Attribute*, 3 blocks NestedBlock*",
    "Schema": "2 block Block",
    "NamedSchema": "1 name string, 2 schema Schema",
    "Schemas": "1 provider Schema, 2 resources NamedSchema*, 3 data_sources NamedSchema*,"
    "4 diagnostics Diagnostic*",
    "Configuration": "1 terraform_version string, 2 config Value",
    "Query": "1 type string, 2 config Value",
    "Verdict": "1 diagnostics Diagnostic*",
    "Data": "1 state Value, 2 diagnostics Diagnostic*",
    "Read": "1 type string, 2 state Value, 3 private bytes, 6 identity bytes",
    "Reading": "1 state Value, 2 diagnostics Diagnostic*, 3 private bytes, 5 identity bytes",
    "Proposal": "1 type string, 2 prior Value, 3 proposed Value, 4 config Value, 5 private bytes,"
    "8 identity bytes",
    "Plan": "1 state Value, 2 replacing Path*, 3 private bytes, 4 diagnostics Diagnostic*, 7 identity bytes",
    "Apply": "1 type string, 2 prior Value, 3 planned Value, 4 config Value, 5 private bytes,"
    "7 identity bytes",
    "Applied": "1 state Value, 2 private bytes, 3 diagnostics Diagnostic*, 5 identity bytes",
    "Import": "1 type string, 2 id string",
    "Found": "2 state Value, 3 private bytes, 4 identity bytes",
    "Imported": "1 resources Found*, 2 diagnostics Diagnostic*",
}
METHODS = {
    "GetSchema": ("Empty", "Schemas"),
    "Configure": ("Configuration", "Verdict"),
    "ValidateResourceTypeConfig": ("Query", "Verdict"),
    "ValidateDataSourceConfig": ("Query", "Verdict"),
    "ReadDataSource": ("Query", "Data"),
    "ReadResource": ("Read", "Reading"),
    "PlanResourceChange": ("Proposal", "Plan"),
    "ApplyResourceChange": ("Apply", "Applied"),
    "ImportResourceState": ("Import", "Imported"),
}


def _describe() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    # proto2, because there a field that is empty differs from one that is absent.
    file = descriptor_pb2.FileDescriptorProto(name="terraform.proto", syntax="proto2")
    for message_name, fields in MESSAGES.items():
        described = file.message_type.add(name=message_name)
        for number, name, kind in map(str.split, filter(None, fields.split(","))):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = described.field.add(name=name, number=int(number), label=label)
            if kind[0].isupper():
                field.type, field.type_name = kinds.TYPE_MESSAGE, "." + kind.rstrip("*")
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _describe()


def message(name: str) -> Any:
    """Return the protobuf class of the named message."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


def steps(path: Any) -> list[str | int]:
    return [step.ListFields()[0][1] for step in path.steps]
