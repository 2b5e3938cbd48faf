"""A small file system that really fills up: a tmpfs in a mount namespace of its own."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest


class SmallDisk:
    def __init__(self, holder, folder):
        self._holder = holder
        self.path = Path(f"/proc/{holder}/root{folder}")
        """The folder as the test sees it. SQLite would resolve this path to the one beneath the mount."""

    def enter(self):
        """Join the namespace. Give this to a new process as its `preexec_fn`."""
        folder = Path.cwd()
        for kind in ("user", "mnt"):
            assert ctypes.CDLL(None).setns(os.open(f"/proc/{self._holder}/ns/{kind}", os.O_RDONLY), 0) == 0
        os.chdir(folder)

    @property
    def free(self):
        return shutil.disk_usage(self.path).free

    def fill(self):
        """Take all the room that is left, as another program would."""
        with (self.path / "filler").open("ab", buffering=0) as file, contextlib.suppress(OSError):
            for _ in range(shutil.disk_usage(self.path).total // 2**16):
                file.write(bytes(2**16))


@contextlib.contextmanager
def small_disk(unshare, folder, mebibytes):
    folder.mkdir()
    script = f'mount -t tmpfs -o size={mebibytes}m tmpfs "$0" && echo mounted && exec cat'
    command = [unshare, "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs a mount namespace, which this machine does not allow")
        try:
            yield SmallDisk(holder.pid, folder)
        finally:
            holder.kill()
