"""Keeps credentials out of an imported stack, and reports the values that still point at the old cluster."""

import base64
import binascii
import re
from contextlib import suppress
from typing import Any

from ..spec.findings import join
from ..spec.readers.secrets import holds_credential, how_to_set
from .draft import Draft, locations_in
from .ledger import Kind, Location, Note
from .manifest import Manifest
from .repair import commands_needing

# These have their own notes, or are the old cluster's on purpose.
_EXPECTED = re.compile(r"clusterName|api\.(publicName|zone|additionalNames.*)")


def _texts(entry: Any) -> list[str]:
    texts = [str(entry)]
    if isinstance(entry, dict) and isinstance(content := entry.get("content"), str):
        texts.append(content)
        with suppress(binascii.Error, ValueError):
            texts += [base64.b64decode(content).decode(errors="replace")] if entry.get("encoding") else []
    return texts


def _is_entry(location: Location) -> bool:
    """True for an item of one of cloud-config's lists, or for one of its other keys."""
    return location[-3:-2] == ("cloudConfig",) or location[-2:-1] == ("cloudConfig",)


def drop_credentials(manifest: Manifest, draft: Draft) -> None:
    found = [
        place
        for place in locations_in(draft.settings)
        if _is_entry(place)
        and not (place[-2] == "cloudConfig" and isinstance(draft.get(place), list))
        and any(map(holds_credential, _texts(draft.get(place))))
    ]
    doomed = {*found, *(command for place in found for command in commands_needing(place, draft))}
    reason = f"seems to hold a credential; store it with {how_to_set()}, and name it in secretFiles"
    for place in reversed([place for place in locations_in(draft.settings) if place in doomed]):
        for source in draft.sources(place) if place in found else []:
            source.note(reason, Kind.CHECK)
        draft.remove(place)


def note_old_cluster(manifest: Manifest, draft: Draft) -> None:
    spec = manifest.spec
    stores = (spec["configBase"], spec["serviceAccountIssuerDiscovery"]["discoveryStore"])
    marks = [manifest.name, *(store.text().split("/")[2] for store in stores if store.text().count("/") > 1)]
    pattern = re.compile("|".join(rf"(?<![\w-]){re.escape(mark)}(?![\w-])" for mark in marks if mark))
    for place in locations_in(draft.settings):
        value, path = draft.get(place), join("", *place)
        text = f"{place[-1]} {value if isinstance(value, str) else ''}" if place else ""
        if (named := pattern.search(text)) and not _EXPECTED.fullmatch(path):
            reason = f"is kept, but names {named[0]}, which is the old cluster's"
            manifest.ledger.notes[Note(Kind.CHECK, f"the stack's {path}", reason)] = None
