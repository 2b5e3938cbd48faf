"""The disk that a data folder's stores share: who may still write to it, and a reserve for when it is full.

While the disk has room, any store may use it. Its last eighth, or at most its last 256 MiB, is only for
stores that hold less than their share. The shares are equal, and together half of that last part, since a
database needs room beside its events.

Finished events give way before that last part is reached. The store that has the most of them trims its
oldest, so a busy broker does not cost a quiet one its history.

Other programs can fill the disk too, and even deleting from a database takes room. So the folder has one
reserve file, which is given up when a write fails. Producers are refused until it has been taken again.
"""

import contextlib
import math
import os
import shutil
import threading
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from time import monotonic
from typing import Protocol

from gateway.stores.errors import StoreError
from gateway.values.quantities import MIB

_PART_OF_THE_DISK = 1 / 8
_MOST_SHARED_BYTES = 256 * MIB
_MOST_RESERVE_BYTES = 16 * MIB
# Time for the write that needed the reserve to be made again.
_SECONDS_BEFORE_RESERVING_AGAIN = 2
# An event is in the write-ahead log and in the database at once.
_COPIES = 2
# Finished events leave this many times the last part free, so that most writes need not wait for a trim.
_HEADROOM = 1.5
_MOST_TRIMS_FOR_A_WRITE = 64


class Tenant(Protocol):
    """A store, as its disk sees it."""

    spare_size: int
    """About how many bytes it could give back, as last measured."""

    async def tidy(self, room_for: int) -> None:
        """Trim, so that the disk also has room for a write of this size. Raises StoreError."""


class Disk:
    """The methods that do I/O are for the stores' threads, and the others for the event loop."""

    def __init__(self, folder: Path | None) -> None:
        """Without a folder, there is always room."""
        self.stores: set[Tenant] = set()
        """The open stores, each of which has a share."""
        self._reserve = folder / "reserve" if folder else None
        self._free = math.inf
        self._shared = self._reserve_size = 0
        self._lacks_reserve = False
        self._reserve_again_at = -math.inf
        # After a failed write: the free room from which the reserve will fit. A quota does not show in it.
        self._free_for_reserve = 0.0
        self._reserving = threading.Lock()

    def lacks(self, size: int = 0) -> int:
        """Return the bytes that finished events should give up, with a write of this size to come."""
        wanted = max(self._shared * _HEADROOM + _COPIES * size, self._free_for_reserve)
        return int(max(wanted - self._free, 0))

    def is_first_to_give_way(self, store: Tenant) -> bool:
        return all(store.spare_size >= each.spare_size for each in self.stores)

    async def make_room(self, writer: Tenant, size: int, is_enough: Callable[[], bool]) -> bool:
        """Have the stores give up finished events until that is enough, or none are left. Return which."""
        await writer.tidy(size)
        for _ in range(_MOST_TRIMS_FOR_A_WRITE):
            largest = max(self.stores, key=attrgetter("spare_size"), default=writer)
            if is_enough() or not (largest.spare_size and self.lacks(size)):
                break
            # A store that fails has nothing to spare until it works again.
            with contextlib.suppress(StoreError):
                await largest.tidy(size)
        return is_enough()

    def admits(self, size: int, held: int) -> bool:
        """Whether a store that holds `held` bytes may take this many from a producer."""
        left = self._free - _COPIES * size
        if self._lacks_reserve or left < 0:
            return False
        return left >= self._shared or held * _COPIES * len(self.stores) < self._shared

    def try_to_take(self, size: int) -> bool:
        """Count a write of events, unless it would leave less than half of the reserve."""
        if self._free - _COPIES * size < self._shared or self._lacks_reserve:
            self._measure()
        reserve = 0 if self._lacks_reserve else self._reserve_size
        if self._free + reserve - _COPIES * size < self._reserve_size / 2:
            return False
        self._free -= _COPIES * size
        return True

    def refresh(self) -> None:
        """Measure the free room, and take the reserve if it is missing and fits."""
        if self._reserve is None:
            return
        with self._reserving:
            self._measure()
            if monotonic() >= self._reserve_again_at or self._free >= self._free_for_reserve:
                self._lacks_reserve = not self._hold_reserve(self._reserve)
            if not self._lacks_reserve:
                self._free_for_reserve = 0

    def release_reserve(self) -> None:
        """Give up the reserve, because a write found the disk full."""
        if self._reserve is None:
            return
        with self._reserving:
            self._lacks_reserve = True
            self._give_up(self._reserve)

    def _give_up(self, reserve: Path) -> None:
        """Delete the reserve, and do without it for a while, or until finished events have made room."""
        self._reserve_again_at = monotonic() + _SECONDS_BEFORE_RESERVING_AGAIN
        reserve.unlink(missing_ok=True)
        self._measure()
        self._free_for_reserve = self._free + self._reserve_size + MIB

    def _measure(self) -> None:
        # A folder that is gone or cannot be read is reported by the stores that meet it.
        with contextlib.suppress(OSError):
            # Some network file systems report no size.
            if self._reserve and (usage := shutil.disk_usage(self._reserve.parent)).total:
                part = int(usage.total * _PART_OF_THE_DISK)
                self._free = usage.free
                self._shared = min(part, _MOST_SHARED_BYTES)
                self._reserve_size = min(part, _MOST_RESERVE_BYTES) // MIB * MIB

    def _hold_reserve(self, file: Path) -> bool:
        with contextlib.suppress(OSError):
            if file.stat().st_size >= self._reserve_size:
                return True
        if self._free < self._reserve_size + MIB:
            self._free_for_reserve = max(self._free_for_reserve, self._reserve_size + MIB)
            return False
        try:
            # A file system that compresses would keep no room for zeros.
            block = os.urandom(MIB)
            with file.open("wb") as opened:
                opened.writelines([block] * (self._reserve_size // MIB))
        except (FileNotFoundError, PermissionError):
            # That says nothing about the room, and the next call tries again.
            return True
        except OSError:
            # A quota does not show in the free room.
            self._give_up(file)
            return False
        self._measure()
        return True
