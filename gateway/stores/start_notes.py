"""Remembers where a trigger begins while a shared store refuses to create its group.

The broker goes on accepting events meanwhile. Without a note, a restart would take the trigger for a new one,
and skip those events. The same holds after a Kafka topic was deleted, and its groups' offsets with it.
A trigger in a cluster needs no note, since it begins at its creation time.
"""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.plan.model import Start
from gateway.stores.data_dir import file_name_for
from gateway.telemetry.logs import log


class StartNotes:
    """One small file for each such trigger. Replicas on one machine may share the folder."""

    def __init__(self, folder: Path, log_name: str) -> None:
        """`log_name` names the stream or topic, so that a note never applies to another."""
        self.folder = folder
        self._log_name = log_name

    def start_of(self, group: str, planned: Start) -> Start:
        """Return where a trigger that has no group begins."""
        return (planned.depends_on_now and self._read(group)) or planned.as_of(time.time())

    async def add(self, group: str, planned: Start, found: Start) -> None:
        """Note where the trigger was `found` to begin, unless its Plan or an earlier note says that."""
        if planned.depends_on_now and not self._read(group):
            try:
                await asyncio.to_thread(self._write, group, found)
            except OSError as error:
                log.error("cannot note where a trigger begins", group=group, problem=str(error))

    def remove(self, group: str) -> None:
        with suppress(OSError):
            self._path(group).unlink()

    def _read(self, group: str) -> Start | None:
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._path(group).read_bytes(), type=Start)
        return None

    def _write(self, group: str, start: Start) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with self._path(group).open("wb", buffering=0) as file:
            file.write(msgspec.json.encode(start))
            os.fsync(file.fileno())

    def _path(self, group: str) -> Path:
        return self.folder / file_name_for(f"{self._log_name}\n{group}")
