"""The data folder, which has the embedded stores and the notes on stores that are on a server."""

import contextlib
import fcntl
import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from gateway.stores.disk import Disk


class DataDirInUse(OSError):
    """Another process has locked the folder."""


class DataDir:
    """Knows where each file is, and locks the folder, since only one process may run embedded stores."""

    def __init__(self, path: Path) -> None:
        self.disk = Disk(path)
        self._path = path
        self._lock_file: IO[bytes] | None = None
        self._locked: tuple[int, int] | None = None
        self._guard = threading.Lock()

    def claim(self) -> None:
        """Lock the folder for this process, or raise OSError. Even a killed process loses the lock.

        A folder that has been deleted since the last call is made and locked again.
        """
        with self._guard:
            if self._lock_file is None or identity_of(self._path / "lock") != self._locked:
                self._path.mkdir(0o700, parents=True, exist_ok=True)
                lock_file = (self._path / "lock").open("ab")
                try:
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    lock_file.close()
                    raise DataDirInUse(
                        f"Another process uses {self._path}. Give this one its own --data-dir"
                    ) from None
                self.release()
                self._lock_file, self._locked = lock_file, identity_of(lock_file.fileno())
                self._remove_spare_files()

    def folder_of(self, broker: str) -> Path:
        self.claim()
        folder = self._path / broker
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    def mark_of(self, broker: str) -> Path:
        """Return the file of an embedded store's `HighWaterMark`, which must outlast the store's folder."""
        return mark_file(self._path / "marks", file_name_for(broker))

    def forget_marks_except(self, brokers: Iterable[str]) -> None:
        """Delete the marks of removed brokers, so that deleting their folders is not reported as a loss."""
        if self._lock_file:
            with contextlib.suppress(OSError):
                for mark in set((self._path / "marks").iterdir()) - set(map(self.mark_of, brokers)):
                    # One with a suffix is being written.
                    if not mark.suffix:
                        mark.unlink()

    def start_notes_of(self, broker: str) -> Path:
        """Return the folder of a shared store's notes and offsets. It needs no claim, and may not exist."""
        return self._path / broker / "starts"

    def store_note(self, key: str) -> Path:
        """Return the file that says where a shared store is. It needs no claim, and may not exist."""
        # Hidden, so that it is not read as a manifest if the data folder is among the manifests.
        return self._path / ".stores" / f"{key}.json"

    def store_notes(self) -> list[Path]:
        return self._find(".stores/*.json")

    def brokers_with(self, file: str) -> list[str]:
        """Name the brokers whose folders have this file."""
        return [path.parent.relative_to(self._path).as_posix() for path in self._find(f"*/*/*/{file}")]

    def delete(self, broker: str, files: list[str]) -> None:
        """Delete these files of a broker, and then its folders as far as they are empty. Raises OSError."""
        folder = self.folder_of(broker)
        for file in files:
            (folder / file).unlink(missing_ok=True)
        while folder != self._path and not any(folder.iterdir()):
            folder.rmdir()
            folder = folder.parent

    def _find(self, pattern: str) -> list[Path]:
        try:
            return sorted(self._path.glob(pattern))
        except OSError:
            # The stores that need the folder report its faults.
            return []

    def release(self) -> None:
        if self._lock_file:
            self._lock_file.close()

    def _remove_spare_files(self) -> None:
        """Earlier versions kept 16 MiB in each broker's folder, and left it there when they were killed."""
        with contextlib.suppress(OSError):
            for spare in filter(Path.is_file, self._path.glob("*/*/*/ballast")):
                spare.unlink()


def file_name_for(text: str) -> str:
    """Return a file name that stands for any text. Stored files have these names, so it must not change."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def mark_file(folder: Path, digest: str) -> Path:
    """Return the file of a `HighWaterMark`. The digest, from `file_name_for`, says which store it is of."""
    return folder / f"mark-{digest}"


def replace_file(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Write a file so that no reader sees half of it, and make its folder if need be. Raises OSError."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    # Another thread or process may be writing the same file.
    draft = path.with_suffix(f".{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def identity_of(file: Path | int) -> tuple[int, int] | None:
    """Return the device and inode of a path or a descriptor, or None if there is no such file."""
    try:
        found = os.stat(file)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino
