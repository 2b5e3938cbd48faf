"""The events that wait in a partition, kept as offsets. Nothing here does I/O or reads a clock.

Kafka stores only one offset for a group, so the gateway itself has to remember which later events are
unfinished. Each takes one packed row, and its record stays in the topic.
"""

import bisect
import struct
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from typing import NamedTuple

from gateway.stores.store import UNTRIED, Progress
from gateway.values.quantities import MIB

_ROW = struct.Struct("<qqddI?")
_POSITION = struct.Struct("<q")
_ROWS_OF_A_BLOCK = 512
# What each takes in memory, with the room that a growing list keeps spare.
_ROW_BYTES = 52
_BLOCK_BYTES = 300
_PROGRESS_BYTES = 100
_FAILURE_BYTES = 200


class WaitingRow(NamedTuple):
    """One waiting event."""

    position: int
    offset: int
    due: float
    stored_at: float
    size: int
    is_overflow: bool
    """Whether it waits only for its turn, and not after a failure."""
    progress: Progress | None


class Block:
    """Neighbouring rows, in order. Blocks keep the cost of a change small, however many rows there are."""

    __slots__ = ("_due", "_packed", "_progress", "start")

    def __init__(self, start: int) -> None:
        self.start = start
        """No row of this block has an earlier position, and every row of the block before has."""
        self._packed = bytearray()
        self._progress: list[Progress | None] = []
        self._due: float | None = None

    def __len__(self) -> int:
        return len(self._progress)

    def __getitem__(self, index: int) -> WaitingRow:
        return WaitingRow._make((*_ROW.unpack_from(self._packed, index * _ROW.size), self._progress[index]))

    @property
    def due(self) -> float:
        """The earliest time at which a row is due."""
        if self._due is None:
            self._due = min(map(itemgetter(2), _ROW.iter_unpack(self._packed)))
        return self._due

    def due_rows(self, now: float) -> Iterator[WaitingRow]:
        """Yield the rows that are due, the earliest first."""
        dues = list(map(itemgetter(2), _ROW.iter_unpack(self._packed)))
        for index in sorted((at for at, due in enumerate(dues) if due <= now), key=dues.__getitem__):
            yield self[index]

    def index_of(self, position: int) -> int:
        """Return the index of the first row at or after the position."""
        packed = self._packed
        starts = range(0, len(packed), _ROW.size)
        return bisect.bisect_left(starts, (position,), key=lambda at: _POSITION.unpack_from(packed, at))

    def insert(self, row: WaitingRow) -> None:
        index = self.index_of(row.position)
        self._packed[index * _ROW.size : index * _ROW.size] = _ROW.pack(*row[:-1])
        self._progress.insert(index, row.progress)
        self.start = min(self.start, row.position)
        self._due = None

    def pop(self, position: int) -> WaitingRow | None:
        index = self.index_of(position)
        if index == len(self) or (row := self[index]).position != position:
            return None
        del self._packed[index * _ROW.size : (index + 1) * _ROW.size]
        del self._progress[index]
        self._due = None
        return row

    def split(self) -> "Block":
        """Move the later half of the rows to a new block, and return that."""
        half = len(self) // 2
        later = Block(self[half].position)
        self._packed, later._packed = self._packed[: half * _ROW.size], self._packed[half * _ROW.size :]
        self._progress, later._progress = self._progress[:half], self._progress[half:]
        self._due = None
        return later


class WaitingEvents:
    """One partition's waiting events for one trigger, in the order of their offsets."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        """None of them is empty."""
        self.record_bytes = 0
        self.overflow = 0
        """How many rows are overflow."""
        self.overflow_bytes = 0
        self._count = 0
        self._progress_bytes = 0

    def __len__(self) -> int:
        return self._count

    @property
    def memory(self) -> int:
        return self._count * _ROW_BYTES + len(self.blocks) * _BLOCK_BYTES + self._progress_bytes

    def add(self, row: WaitingRow) -> None:
        if not self.blocks:
            self.blocks.append(Block(row.position))
        index = self._block_of(row.position)
        block = self.blocks[index]
        block.insert(row)
        if len(block) > _ROWS_OF_A_BLOCK:
            self.blocks.insert(index + 1, block.split())
        self._tally(row, 1)

    def pop(self, position: int) -> WaitingRow | None:
        if not self.blocks:
            return None
        index = self._block_of(position)
        if row := self.blocks[index].pop(position):
            self._tally(row, -1)
            if not self.blocks[index]:
                del self.blocks[index]
        return row

    def rows_from(self, position: int) -> Iterator[WaitingRow]:
        """Yield the rows from a position on. Nothing may be added or popped meanwhile."""
        for block in self.blocks[self._block_of(position) :]:
            for index in range(block.index_of(position), len(block)):
                yield block[index]

    def _block_of(self, position: int) -> int:
        return max(bisect.bisect_right(self.blocks, position, key=attrgetter("start")) - 1, 0)

    def _tally(self, row: WaitingRow, sign: int) -> None:
        self._count += sign
        self.record_bytes += sign * row.size
        if row.is_overflow:
            self.overflow += sign
            self.overflow_bytes += sign * row.size
        if row.progress is not None and row.progress is not UNTRIED:
            failure = row.progress.last_failure
            text = _FAILURE_BYTES + len(failure.reason) + len(failure.body) if failure else 0
            self._progress_bytes += sign * (_PROGRESS_BYTES + text)


class WaitingMemory:
    """Shares the memory for waiting events among all Kafka triggers of a process.

    A trigger may grow until it has as much as is still free. So one takes at most half, and each that follows
    finds some left.
    """

    def __init__(self, limit: int = 128 * MIB) -> None:
        self._free = limit
        self._used: dict[object, int] = {}

    def may_grow(self, holder: object, used: int) -> bool:
        """Note how much a holder uses now, and return whether it may use more."""
        self.release(holder)
        self._used[holder] = used
        self._free -= used
        return used < self._free

    def release(self, holder: object) -> None:
        self._free += self._used.pop(holder, 0)
