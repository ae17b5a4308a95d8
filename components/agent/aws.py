"""botocore's clients, acting as the machine's role."""

from typing import Any


def client(service: str, region: str) -> Any:
    # Imported late: a worker's upkeep needs none until the machine leaves.
    import botocore.session
    from botocore.config import Config

    config = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
    return botocore.session.get_session().create_client(service, region_name=region, config=config)
