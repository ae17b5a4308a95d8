"""The account's defaults for instance metadata, which a launch takes where it has no setting of its own."""

import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ec2.responses import EC2Response

from .backends import ledger

_SETTINGS = ("HttpTokens", "HttpPutResponseHopLimit", "HttpEndpoint", "InstanceMetadataTags")


class Defaults(EC2Response):
    def get_instance_metadata_defaults(self) -> Any:
        return ActionResult({"AccountLevel": ledger().metadata_defaults | {"ManagedBy": "account"}})

    def modify_instance_metadata_defaults(self) -> Any:
        given = {name: value for name in _SETTINGS if (value := self._get_param(name))}
        merged = ledger().metadata_defaults | given
        ledger().metadata_defaults = {
            key: value for key, value in merged.items() if value not in ("no-preference", -1)
        }
        return ActionResult({"Return": True})


def metadata_options(data: Any, tag_keys: list[str]) -> dict[str, Any]:
    """Return a launch's options. With tags in the metadata, EC2 refuses a key that no path can hold."""
    options: dict[str, Any] = ledger().metadata_defaults | (data.get("MetadataOptions") or {})
    if options.get("InstanceMetadataTags") == "enabled":
        for key in tag_keys:
            if not re.fullmatch(r"[0-9a-zA-Z\-_+=,.@:]{1,255}", key):
                raise ServiceException("InvalidParameterValue", f"'{key}' is not a valid tag key.")
    return options
