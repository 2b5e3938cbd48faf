"""Remembers how far a store has acknowledged events, so that one which comes back with fewer is noticed."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.stores.data_dir import replace_file
from gateway.stores.store import OnLoss


class _Saved(msgspec.Struct):
    ends: dict[int, int] = {}
    unfinished: int = 0
    store_id: str | None = None


class HighWaterMark:
    """The end of the acknowledged events in each partition, as a count of all events ever written there.

    A store calls `acknowledged` after each append, `measured` from `maintain`, and `check` whenever it may
    have gone back, before it writes again. The mark outlasts a restart in a file, which may lag a little.
    """

    def __init__(self, path: Path | None, on_loss: OnLoss) -> None:
        self._path = path
        self._on_loss = on_loss
        self._mark = _Saved()
        self._written = b""
        with suppress(OSError, msgspec.DecodeError):
            self._mark = msgspec.json.decode(path.read_bytes(), type=_Saved) if path else _Saved()

    @property
    def unfinished(self) -> int:
        return self._mark.unfinished

    @property
    def ends(self) -> Mapping[int, int]:
        return self._mark.ends

    def is_of_another(self, store_id: str) -> bool:
        """Whether the mark was made in a store with another id. From now on it goes with this one."""
        before, self._mark.store_id = self._mark.store_id, store_id
        return before not in (None, store_id)

    def acknowledged(self, partition: int, end: int, events: int) -> None:
        """Note that the store has confirmed this many events, after which the partition ends at `end`."""
        self._mark.ends[partition] = max(end, self._mark.ends.get(partition, 0))
        self._mark.unfinished += events

    async def measured(self, unfinished: int) -> None:
        """Note how many events are unfinished or parked, and save the mark."""
        if content := self._content_to_save(unfinished):
            await asyncio.to_thread(self._write, content)

    def measured_on_a_thread(self, unfinished: int) -> None:
        """As `measured`, for a store that makes all its calls on a thread of its own."""
        if content := self._content_to_save(unfinished):
            self._write(content)

    def check(self, ends: Mapping[int, int], cause: str) -> None:
        """Report the acknowledged events that lie beyond these ends, and go on from the ends.

        Events that every trigger had finished are no loss, so the count is at most the unfinished ones.
        """
        mark = self._mark
        missing = sum(max(end - ends.get(partition, 0), 0) for partition, end in mark.ends.items())
        mark.ends = dict(ends)
        self._report(min(missing, mark.unfinished), cause)

    def check_unfinished(self, at_most: int, cause: str) -> None:
        """Report the unfinished events that a damaged store cannot have any more."""
        self._report(max(self._mark.unfinished - at_most, 0), cause)

    def _report(self, lost: int, cause: str) -> None:
        if lost:
            self._mark.unfinished -= lost
            self._on_loss(lost, cause)

    def _content_to_save(self, unfinished: int) -> bytes | None:
        self._mark.unfinished = unfinished
        content = msgspec.json.encode(self._mark)
        return content if self._path and content != self._written else None

    def _write(self, content: bytes) -> None:
        assert self._path
        # Without the file, only a loss while no gateway runs goes unnoticed.
        with suppress(OSError):
            replace_file(self._path, content)
            self._written = content
