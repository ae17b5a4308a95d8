"""Reads and writes small JSON documents in an S3 bucket."""

import json
from typing import Any

MAX_BYTES = 4 * 2**20


def error_code(error: Exception) -> str:
    """Return the code of an error from AWS, such as NoSuchKey, or an empty string for any other error."""
    response = getattr(error, "response", None)
    return str(response.get("Error", {}).get("Code")) if isinstance(response, dict) else ""


def split_url(url: str) -> tuple[str, str]:
    """Return the bucket and the key of an s3:// URL."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


class Bucket:
    def __init__(self, client: Any, name: str) -> None:
        self.client = client
        self.name = name

    def text(self, key: str) -> str | None:
        return self._get(key)[0]

    def read(self, key: str) -> Any:
        """Return the JSON document at `key`, or None if there is none."""
        return self.read_with_version(key)[0]

    def read_with_version(self, key: str) -> tuple[Any, str | None]:
        text, version = self._get(key)
        return (None if text is None else json.loads(text)), version

    def write(self, key: str, document: object) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=json.dumps(document).encode())

    def swap(self, key: str, document: object, version: str | None) -> bool:
        """Write only if the key is still at `version`, or absent if that is None. Return whether it was."""
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            self.client.put_object(Bucket=self.name, Key=key, Body=json.dumps(document).encode(), **condition)
        except Exception as error:
            if error_code(error) in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                return False
            raise
        return True

    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=self.name, Key=key)

    def entries(self, prefix: str) -> list[dict[str, Any]]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [entry for page in pages for entry in page.get("Contents", [])]

    def names(self, prefix: str) -> list[str]:
        """Return the keys that start with `prefix`, without the prefix."""
        return [entry["Key"].removeprefix(prefix) for entry in self.entries(prefix)]

    def _get(self, key: str) -> tuple[str | None, str | None]:
        try:
            answer = self.client.get_object(Bucket=self.name, Key=key)
        except Exception as error:
            if error_code(error) == "NoSuchKey":
                return None, None
            raise
        if answer.get("ContentLength", 0) > MAX_BYTES:  # a worker can put gigabytes under its own prefix
            answer["Body"].close()
            raise ValueError(f"s3://{self.name}/{key} is larger than {MAX_BYTES // 2**20} MiB")
        return answer["Body"].read().decode(), answer["ETag"]
