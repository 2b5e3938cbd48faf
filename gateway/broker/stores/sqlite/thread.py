"""The one thread that uses a database. It opens the file, and copes with damage and a disk's faults."""

import asyncio
import contextlib
import errno
import math
import sqlite3
import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic
from typing import TypeVar

from gateway.broker.stores.clock import Clock
from gateway.broker.stores.errors import StoreFull, StoreUnavailable
from gateway.broker.stores.sqlite import salvage
from gateway.broker.stores.sqlite.ballast import Ballast
from gateway.broker.stores.sqlite.database import Database
from gateway.broker.stores.store import OnLoss
from gateway.telemetry.logs import log

T = TypeVar("T")

FILE_NAME = "events.db"
_LONGEST_CALL_SECONDS = 30
_SECONDS_BETWEEN_REBUILDS = 60
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM)


class DatabaseThread:
    def __init__(self, folder: Callable[[], Path] | None, on_loss: OnLoss, clock: Clock) -> None:
        self.disk_is_full = False
        self.trigger_names: Collection[str] = ()
        """A rebuild needs them, since their table may be what is damaged."""
        self.openings = 0
        """How often the database has been opened. A rebuild reopens it, and may give the triggers gaps."""
        self._folder = folder
        self._on_loss = on_loss
        self._clock = clock
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="sqlite")
        self._database: Database | None = None
        self._path: Path | None = None
        self._ballast: Ballast | None = None
        self._end_when_closed = 0
        self._next_rebuild = -math.inf
        self._is_closed = False

    @property
    def end(self) -> int | None:
        """The position of the next record, or None while the database is not open."""
        database = self._database
        return database.end if database else None

    async def call(self, work: Callable[[Database], T]) -> T:
        """Run the work on the thread, after all earlier calls. Raises StoreError."""
        if self._is_closed:
            raise StoreUnavailable("the store is closed")
        try:
            async with asyncio.timeout(_LONGEST_CALL_SECONDS):
                return await asyncio.wrap_future(self._executor.submit(self._run, work))
        except (sqlite3.Error, OSError) as error:
            cause = str(error) or "the disk does not answer"
            if isinstance(error, OSError) and error.errno in _UNWRITABLE:
                raise StoreUnavailable(f"{error.filename} cannot be written: {error.strerror}") from None
        raise StoreFull(cause) if self.disk_is_full else StoreUnavailable(cause)

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.wrap_future(self._executor.submit(self._close_database))
        self._executor.shutdown(wait=False)
        if self._ballast:
            self._ballast.release()

    # The rest runs on the thread.

    def reserve_room(self) -> None:
        """Take the ballast again. Once that works, the disk is no longer full."""
        if self._ballast and not self._ballast.is_held:
            self._ballast.try_to_hold()
            self.disk_is_full = self.disk_is_full and not self._ballast.is_held

    def check_folder(self) -> None:
        """Raise OSError if the folder cannot be written, and close the database until it can.

        Measuring an idle store writes nothing, and so would not notice.
        """
        if self._path is None:
            return
        try:
            tempfile.TemporaryFile(dir=self._path.parent).close()
        except OSError as error:
            # A full disk is left to the writes that meet it.
            if error.errno in _UNWRITABLE:
                self._close_database()
                raise OSError(error.errno, error.strerror, str(self._path.parent)) from None

    def _run(self, work: Callable[[Database], T]) -> T:
        try:
            try:
                return work(self._database or self._open())
            except sqlite3.DatabaseError as error:
                if not (self._path and salvage.is_damage(error) and monotonic() >= self._next_rebuild):
                    raise
                cause = str(error)
            self._rebuild(self._path, cause)
            return work(self._open())
        except sqlite3.OperationalError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if self._ballast and code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                # SQLite has the same code for a volume that has turned read-only.
                self.check_folder()
                self.disk_is_full = True
                self._ballast.release()
            raise

    def _open(self) -> Database:
        if self._folder:
            self._path = self._folder() / FILE_NAME
            self.check_folder()
            _check_files(self._path)
            self._ballast = self._ballast or Ballast(self._path.with_name("ballast"))
            salvage.finish_rebuild(self._path)
        self._database = Database(self._path, self._end_when_closed, self._clock.steady())
        self.openings += 1
        return self._database

    def _rebuild(self, path: Path, cause: str) -> None:
        log.error(
            "store is damaged", file=str(path), problem=cause, action="rebuilding it from what can be read"
        )
        self._close_database()
        try:
            is_uncounted = salvage.rebuild(path, self.trigger_names)
        finally:
            self._next_rebuild = monotonic() + _SECONDS_BETWEEN_REBUILDS
        if is_uncounted:
            self._on_loss(None, f"a part of {path} could not be read")

    def _close_database(self) -> None:
        database, self._database = self._database, None
        if database:
            self._end_when_closed = database.end
            database.close()


def _check_files(path: Path) -> None:
    """Raise OSError if a file of a closed database cannot be written. SQLite would open it read-only."""
    for suffix in ("", "-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            path.with_name(path.name + suffix).open("r+b").close()
