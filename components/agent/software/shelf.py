"""The software in the cluster's bucket. Files lie under their SHA-256, and a list names those of each item.

Only masters may write there, since whatever lies there is run as root.
"""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path

from ...protocol import layout
from ...protocol.bucket import Bucket, error_code
from .sites import BLOCK_BYTES, save

Listing = dict[str, str]  # each file's SHA-256, by its name

log = logging.getLogger(__name__)


class Shelf:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def listing(self, item: str) -> Listing:
        """Return the item's files, or none if it is not kept."""
        return self._bucket.read(layout.kept_list(item)) or {}

    def take(self, listing: Listing, names: Iterable[str], folder: Path) -> bool:
        """Put these files in the folder. Return False if one is not kept, or is damaged."""
        return all(name in listing and self._take(listing[name], folder / name) for name in names)

    def holds(self, item: str) -> bool:
        digests = set(self.listing(item).values())
        return bool(digests) and digests <= set(self._bucket.names(layout.KEPT_FILES))

    def keep(self, item: str, files: Iterable[Path]) -> None:
        """Upload the files and then their list, so that no machine finds half an item."""
        listing, held = {}, set(self._bucket.names(layout.KEPT_FILES))
        for path in files:
            with path.open("rb") as file:
                listing[path.name] = digest = hashlib.file_digest(file, "sha256").hexdigest()
                if digest not in held:
                    file.seek(0)
                    key = layout.KEPT_FILES + digest
                    self._bucket.client.put_object(Bucket=self._bucket.name, Key=key, Body=file)
        self._bucket.write(layout.kept_list(item), listing)

    def _take(self, digest: str, target: Path) -> bool:
        key = layout.KEPT_FILES + digest
        try:
            body = self._bucket.client.get_object(Bucket=self._bucket.name, Key=key)["Body"]
        except Exception as error:
            if error_code(error) != "NoSuchKey":
                raise
        else:
            if save(iter(lambda: body.read(BLOCK_BYTES), b""), target) == digest:
                return True
            target.unlink()
        log.warning(
            "s3://%s/%s is missing or damaged, so %s is not taken from there",
            self._bucket.name,
            key,
            target.name,
        )
        return False
