"""The folder of the embedded stores, which only one process may use."""

import fcntl
import os
import threading
from pathlib import Path
from typing import IO


class DataDirInUse(OSError):
    """Another process has locked the folder."""


class DataDir:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock_file: IO[bytes] | None = None
        self._guard = threading.Lock()

    def claim(self) -> None:
        """Lock the folder for this process, or raise OSError. Even a killed process loses the lock."""
        with self._guard:
            if self._lock_file is None:
                self._path.mkdir(0o700, parents=True, exist_ok=True)
                lock_file = (self._path / "lock").open("ab")
                try:
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    lock_file.close()
                    raise DataDirInUse(
                        f"Another process uses {self._path}. Give this one its own --data-dir"
                    ) from None
                self._lock_file = lock_file

    def folder_of(self, broker: str) -> Path:
        self.claim()
        folder = self._path / broker
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    def start_notes_of(self, broker: str) -> Path:
        """Return the folder of a shared store's notes and offsets. It needs no claim, and may not exist."""
        return self._path / broker / "starts"

    def has(self, broker: str, file: str) -> bool:
        # Unlike Path.exists, this does not raise for a folder that may not be read.
        return os.path.exists(self._path / broker / file)  # noqa: PTH110

    def release(self) -> None:
        if self._lock_file:
            self._lock_file.close()
