"""Makes AWS clients that act as the machine's IAM role."""

from typing import Any

import botocore.session
from botocore.config import Config


def client(service: str, region: str) -> Any:
    config = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
    return botocore.session.get_session().create_client(service, region_name=region, config=config)
