"""A list on disk of the triggers that a store has had, since Kafka does not say which groups were ours."""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic

import msgspec

from gateway.stores.replacing import replace_file

# A replaced store on the same topic writes the same file for a while.
_REWRITE_SECONDS = 60


class KnownTrigger(msgspec.Struct, omit_defaults=True):
    name: str
    removed_at: float | None = None
    ends: dict[int, int] | None = None
    """Where the topic ended when the trigger was removed."""


class KnownTriggers:
    """Has the configured triggers, and the removed ones that still have a backlog, by group."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved: Mapping[str, KnownTrigger] = {}
        self._saved_at = -math.inf

    def load(self) -> Mapping[str, KnownTrigger]:
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            self._saved = msgspec.json.decode(self._path.read_bytes(), type=dict[str, KnownTrigger])
        return self._saved

    async def save(self, triggers: Mapping[str, KnownTrigger]) -> None:
        if triggers != self._saved or (triggers and monotonic() - self._saved_at > _REWRITE_SECONDS):
            self._saved, self._saved_at = triggers, monotonic()
            # Without the file, a restart only forgets to name a backlog, which stays in the topic.
            with suppress(OSError):
                await asyncio.to_thread(replace_file, self._path, msgspec.json.encode(triggers))
