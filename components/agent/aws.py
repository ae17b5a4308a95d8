"""Makes AWS clients that act as the machine's IAM role."""

from typing import Any

import botocore.session
from botocore.config import Config

from ..protocol.errors import Failure

METADATA_ATTEMPTS = 5  # botocore's own is one, of a second


def client(service: str, region: str) -> Any:
    session = botocore.session.get_session()
    session.set_config_variable("metadata_service_num_attempts", METADATA_ATTEMPTS)
    # A client that is made without credentials never looks for them again.
    if session.get_credentials() is None:
        raise Failure("instance metadata gave no credentials")
    config = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
    return session.create_client(service, region_name=region, config=config)
