"""The files of one database, and whether they are still those that were opened."""

import contextlib
import errno
import tempfile
from pathlib import Path

from gateway.stores.data_dir import identity_of

UNWRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM)


class FilesGone(Exception):
    """The database was deleted or replaced while it was open, so nothing was stored."""


class DatabaseFiles:
    """A deleted file can be written for as long as it is open, so SQLite itself reports no error."""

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
            if error.errno in UNWRITABLE:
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
