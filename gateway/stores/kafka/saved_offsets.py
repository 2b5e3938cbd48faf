"""A copy of the groups' offsets on disk, for when Kafka drops them while no gateway runs.

Without it, such a trigger would look new, and skip its backlog. A trigger in a cluster needs no copy, since
it begins at its creation time.
"""

import asyncio
import math
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import monotonic

import msgspec

from gateway.stores.kafka.admin import Offsets
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.group import Group
from gateway.telemetry.logs import log

_SAVE_SECONDS = 60


class _Copy(msgspec.Struct):
    topic_id: str | None = None
    groups: dict[str, dict[int, int]] = {}


class SavedOffsets:
    """One file for a topic. An old copy only repeats events, so replicas may overwrite each other's."""

    def __init__(self, folder: Path, cluster: KafkaCluster) -> None:
        self._path = folder / f"offsets-{cluster.config.digest}"
        self._cluster = cluster
        self._save_at = -math.inf
        self._has_failed = False

    def of(self, group: str) -> Offsets | None:
        """Return a group's offsets, or None if it is new. Read a partition with none from its start."""
        offsets = self._copy.groups.get(group)
        topic_ids = {self._copy.topic_id, self._cluster.topic_id} - {None}
        return {} if offsets and len(topic_ids) > 1 else offsets

    async def save(self, groups: Sequence[Group], *, at_once: bool = False) -> None:
        """Write the copy if the set of groups has changed, and otherwise once a minute. Never raises."""
        known = {group.name: found for group in groups if (found := self._latest_of(group)) is not None}
        copy = _Copy(self._cluster.topic_id or self._copy.topic_id, known)
        is_due = at_once or monotonic() >= self._save_at or known.keys() != self._copy.groups.keys()
        # A replaced store has no groups, and must leave the file to its successor.
        if not (known and is_due) or (copy == self._copy and not self._has_failed):
            return
        self._copy = copy
        self._save_at = monotonic() + _SAVE_SECONDS
        try:
            await asyncio.to_thread(self._write, copy)
        except OSError as error:
            if not self._has_failed:
                log.warning("cannot save Kafka's offsets", problem=f"{error}. Give a writable --data-dir")
            self._has_failed = True
        else:
            self._has_failed = False

    @cached_property
    def _copy(self) -> _Copy:
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=_Copy)
        return _Copy()

    def _latest_of(self, group: Group) -> dict[int, int] | None:
        if not group.has_offsets.is_set():
            return None if (offsets := self.of(group.name)) is None else dict(offsets)
        positions = {**group.positions, **group.moved_past_ruled_out(group.positions)}
        return {partition: position.offset for partition, position in positions.items()}

    def _write(self, copy: _Copy) -> None:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
            draft = Path(folder, "offsets")
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(copy))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
