"""A ring of the latest rows, which keeps all but the newest few as bytes.

Thousands of small objects would be freed long after they have left the processor's cache, and the next
requests would be given that cold memory. Packed, the rows take a third of the room, and their objects are
freed while they are still warm.
"""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

_ROWS_IN_A_PACK = 32

_encode = msgspec.msgpack.Encoder().encode


class PackedRing(Generic[T]):
    """Holds at least the latest `size` rows. A row must not change once it is added."""

    def __init__(self, size: int, row_type: type[T]) -> None:
        self._newest: list[T] = []
        self._packs: deque[bytes] = deque(maxlen=-(-size // _ROWS_IN_A_PACK))
        self._decode = msgspec.msgpack.Decoder(list[row_type]).decode  # type: ignore[valid-type]

    def append(self, row: T) -> None:
        self._newest.append(row)
        if len(self._newest) == _ROWS_IN_A_PACK:
            rows, self._newest = self._newest, []
            self._packs.append(_encode(rows))

    def oldest_if_full(self) -> T | None:
        return self._decode(self._packs[0])[0] if len(self._packs) == self._packs.maxlen else None

    def copy(self) -> Callable[[], list[T]]:
        """Return a function that unpacks the rows as they are now, oldest first. Any thread may call it."""
        packs, newest = list(self._packs), list(self._newest)
        return lambda: [row for pack in packs for row in self._decode(pack)] + newest
