"""The one thread that uses a database. It opens the file, and copes with damage, deletion and a full disk."""

import asyncio
import contextlib
import errno
import math
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TypeVar

from gateway.bounds.clock import Clock
from gateway.stores.data_dir import identity_of
from gateway.stores.disk import Disk
from gateway.stores.errors import StoreFull, StoreUnavailable
from gateway.stores.high_water import HighWaterMark
from gateway.stores.sqlite import salvage, schema
from gateway.stores.sqlite.database import Database
from gateway.stores.sqlite.history import History
from gateway.stores.store import HistoryPage, HistoryQuery, OnLoss
from gateway.stores.usage import Usage
from gateway.telemetry.logs import log
from gateway.values.quantities import MIB

T = TypeVar("T")

FILE_NAME = "events.db"
_LONGEST_CALL_SECONDS = 30
_SECONDS_BETWEEN_REBUILDS = 60
_BYTES_SEARCHED_BESIDE_THE_THREAD = 16 * MIB
_BYTES_SEARCHED_ON_THE_THREAD = MIB
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM)


class FilesGone(Exception):
    """The database was deleted or replaced while it was open, so nothing was stored."""


class DatabaseFiles:
    """The files of one database, and whether they are still those that were opened.

    A deleted file can be written for as long as it is open, so SQLite itself reports no error.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._log = path.with_name(f"{path.name}-wal")
        self._index = path.with_name(f"{path.name}-shm")
        self._opened: dict[Path, tuple[int, int] | None] = {}

    def check_folder(self) -> None:
        """Raise OSError if the folder cannot be written. A full disk is left to the writes that meet it."""
        try:
            tempfile.TemporaryFile(dir=self.path.parent).close()
        except OSError as error:
            if error.errno in _UNWRITABLE:
                raise OSError(error.errno, error.strerror, str(self.path.parent)) from None

    def check_before_opening(self) -> None:
        """Raise OSError if the folder or a file cannot be written. SQLite would open it read-only."""
        self.check_folder()
        for file in (self.path, self._log, self._index):
            with contextlib.suppress(FileNotFoundError):
                file.open("r+b").close()

    def opened(self) -> None:
        """Remember which files have the names now. Raises OSError if one has gone already."""
        self._opened = {file: identity_of(file) for file in (self.path, self._log, self._index)}
        if not (self._opened[self.path] and self._opened[self._log]):
            raise FileNotFoundError(f"{self.path} was deleted while it was being opened")

    def are_in_place(self) -> bool:
        """Whether a restart would find what has been committed. The index is not needed for that."""
        return self._is_in_place(self.path) and self._is_in_place(self._log)

    def remove_orphans(self) -> None:
        """Remove the write-ahead log of a database that has gone. SQLite would apply it to the next one."""
        if not self._is_in_place(self.path):
            for file in filter(self._is_in_place, (self._log, self._index)):
                file.unlink(missing_ok=True)

    def _is_in_place(self, file: Path) -> bool:
        return identity_of(file) == self._opened[file]


class DatabaseThread:
    def __init__(
        self,
        folder: Callable[[], Path] | None,
        trigger_names: Callable[[], Collection[str]],
        on_loss: OnLoss,
        clock: Clock,
        disk: Disk,
        mark: Path | None,
    ) -> None:
        """`trigger_names` gives the configured triggers, since their table may be what is damaged."""
        self.openings = 0
        """How often the database has been opened. A rebuild reopens it, and may give the triggers gaps."""
        self.lost = range(0)
        """The positions that went with the last file that was deleted or replaced."""
        self.searching = threading.RLock()
        """Held by a search that reads beside the thread. The file can neither close nor shrink meanwhile."""
        self._folder = folder
        self._trigger_names = trigger_names
        self._mark_path = mark
        self._on_loss = on_loss
        self._clock = clock
        self._disk = disk
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="sqlite")
        self._searcher = ThreadPoolExecutor(1, thread_name_prefix="sqlite-search")
        self._database: Database | None = None
        self._files: DatabaseFiles | None = None
        self._end_when_closed = 0
        self._were_files_gone = False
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
            is_full = _is_a_full_disk(error)
        raise StoreFull(cause) if is_full else StoreUnavailable(cause)

    async def history(self, query: HistoryQuery, after: int | None) -> HistoryPage:
        """Take a step through the history, if possible without holding up the thread. Raises StoreError."""
        wall_ahead, now = self._clock.wall_ahead(), self._clock.wall()

        def search_beside_the_thread() -> HistoryPage:
            with self.searching:
                database, files = self._database, self._files
                if not (database and files and files.are_in_place()):
                    raise FilesGone
                with schema.snapshot(files.path) as db:
                    history = History(db, database.shifts, wall_ahead)
                    return history.page(query, after, _BYTES_SEARCHED_BESIDE_THE_THREAD, now)

        if self._folder and not self._is_closed:
            # Only the thread can repair or reopen the database, and it also words the error.
            with contextlib.suppress(sqlite3.Error, OSError, FilesGone):
                async with asyncio.timeout(_LONGEST_CALL_SECONDS):
                    return await asyncio.wrap_future(self._searcher.submit(search_beside_the_thread))
        return await self.call(
            lambda database: database.history(wall_ahead).page(
                query, after, _BYTES_SEARCHED_ON_THE_THREAD, now
            )
        )

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.wrap_future(self._executor.submit(self.close_database))
        self._executor.shutdown(wait=False)
        self._searcher.shutdown(wait=False)

    # The rest runs on the thread.

    def append(self, database: Database, records: Sequence[bytes], now: float, *, is_history: bool) -> int:
        """Store the records where a restart finds them, and return the first position.

        Raises FilesGone or StoreFull.
        """
        if not self._disk.try_to_take(sum(map(len, records))):
            raise StoreFull("the disk is full")
        first = database.append(records, now, is_history=is_history)
        if self._files and not self._files.are_in_place():
            database.take_back(first)
            raise FilesGone
        self._mark.acknowledged(0, database.end, len(records))
        return first

    def measure(self, database: Database) -> Usage:
        usage = database.measure(self._trigger_names(), self._clock.wall_ahead())
        self._mark.measured_on_a_thread(usage.total.events)
        return usage

    def reopen_if_gone(self, database: Database) -> Database:
        """Return this database or, if its files were deleted or replaced, whatever has their names now."""
        if self._files is None or self._files.are_in_place():
            return database
        log.warning("store was deleted or replaced", file=str(self._files.path), action="opening it anew")
        with contextlib.suppress(sqlite3.Error):
            self.measure(database)
        self.close_database()
        return self._open()

    def check_folder(self) -> None:
        """Raise OSError if the folder cannot be written, and close the database until it can.

        Measuring an idle store writes nothing, and so would not notice.
        """
        try:
            if self._files:
                self._files.check_folder()
        except OSError:
            self.close_database()
            raise

    @cached_property
    def _mark(self) -> HighWaterMark:
        return HighWaterMark(self._mark_path, self._on_loss)

    def _run(self, work: Callable[[Database], T]) -> T:
        """Do the work, and once more after repairing damage or making room. Failed work changes nothing."""
        try:
            return work(self._database or self._open())
        except sqlite3.DatabaseError as error:
            if self._files is None:
                raise
            if _is_a_full_disk(error):
                self._make_room()
            elif salvage.is_damage(error) and monotonic() >= self._next_rebuild:
                self._rebuild(self._files.path, str(error))
            else:
                raise
        return work(self._database or self._open())

    def _make_room(self) -> None:
        # SQLite has the same code for a volume that has turned read-only.
        self.check_folder()
        self._disk.release_reserve()
        if self._database:
            # The write-ahead log is then written from its start again.
            with contextlib.suppress(sqlite3.OperationalError):
                self._database.checkpoint(truncate=False)

    def _open(self) -> Database:
        """Open the database, and count the acknowledged events that it no longer has."""
        path = self._folder() / FILE_NAME if self._folder else None
        if path:
            self._files = DatabaseFiles(path)
            self._files.check_before_opening()
            salvage.finish_rebuild(path)
        database = Database(path, self._clock.steady())
        found = database.end
        try:
            if self._files:
                self._files.opened()
            if self._were_files_gone or found < self._end_when_closed:
                database.take_over(self._end_when_closed)
                self.lost = range(found, database.end) or self.lost
        except BaseException:
            database.close()
            raise
        self._mark.check({0: found}, f"{path} was deleted, damaged or replaced by an older copy")
        self._database, self._were_files_gone = database, False
        self.openings += 1
        return database

    def _rebuild(self, path: Path, cause: str) -> None:
        log.error(
            "store is damaged", file=str(path), problem=cause, action="rebuilding it from what can be read"
        )
        self.close_database()
        try:
            is_uncounted = salvage.rebuild(path, self._trigger_names())
        finally:
            self._next_rebuild = monotonic() + _SECONDS_BETWEEN_REBUILDS
        unfinished, cause = self._mark.unfinished, f"a part of {path} could not be read"
        self._mark.check_unfinished(self._open().most_unfinished(), cause)
        if is_uncounted and self._mark.unfinished == unfinished:
            self._on_loss(None, cause)

    def close_database(self) -> None:
        with self.searching:
            database, self._database = self._database, None
        if database is None:
            return
        self._end_when_closed = database.end
        with contextlib.closing(database), contextlib.suppress(OSError, sqlite3.Error):
            if self._files and not self._files.are_in_place():
                self._were_files_gone = True
                self._files.remove_orphans()
                # A file that was only moved away is then whole.
                database.checkpoint(truncate=False)


def _is_a_full_disk(error: Exception) -> bool:
    """SQLite reports a quota, and a full disk under its index file, as errors of I/O."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
