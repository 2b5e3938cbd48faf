"""Starts a worker process, talks to it and ends it."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import msgspec

from gateway.transform.errors import TryLater
from gateway.transform.worker_program import LENGTH_BYTES, READY, Allowance, Answer, WorkOrder, framed

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from gateway.transform.worker_program import main; main()"
_NEEDED_BY_SOME_PYTHONS = ("LD_LIBRARY_PATH", "PYTHONHOME")
_ANSWERS = msgspec.msgpack.Decoder(Answer)


class WorkerDied(Exception):
    pass


class WorkerProcess:
    """One worker at a time: a new interpreter, with none of the gateway's memory, environment or files."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._process: subprocess.Popen[bytes] | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    @property
    def is_running(self) -> bool:
        return self._streams is not None and not self._streams[0].at_eof()

    async def start(self) -> None:
        """Replace the worker, if there is one. Raises TryLater."""
        await self.end()
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                self._streams = await asyncio.open_unix_connection(sock=ours)
                self._process = self._spawn(theirs)
            await self._streams[0].readuntil(READY)
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError) as error:
            status = await self.end()
            last_words = getattr(error, "partial", str(error).encode()).decode(errors="replace").splitlines()
            cause = last_words[-1][:200] if last_words else f"it ended with status {status}"
            raise TryLater(f"no worker can start: {cause}") from None

    def _spawn(self, channel: socket.socket) -> "subprocess.Popen[bytes]":
        # An editable install may find the package by a hook, and not on the path.
        path = [*(str(Path(each).absolute()) for each in sys.path), str(Path(__file__).parents[2])]
        allowance = msgspec.json.encode(self._allowance).decode()
        return subprocess.Popen(
            [sys.executable, "-BPS", "-Wignore", "-Xutf8", "-c", _PROGRAM, allowance, *path],
            stdin=subprocess.PIPE,
            stdout=channel.fileno(),
            stderr=subprocess.STDOUT,
            env={name: os.environ[name] for name in _NEEDED_BY_SOME_PYTHONS if name in os.environ},
            cwd="/",
            # Ctrl-C goes to the gateway's group.
            process_group=0,
        )

    async def ask(self, order: WorkOrder) -> Answer:
        """Raises WorkerDied."""
        assert self._streams
        reader, writer = self._streams
        try:
            # uvloop refuses a write to a closed transport with a RuntimeError.
            if not writer.is_closing():
                writer.write(framed(order))
            length = int.from_bytes(await reader.readexactly(LENGTH_BYTES))
            return _ANSWERS.decode(await reader.readexactly(length))
        except (OSError, asyncio.IncompleteReadError, msgspec.DecodeError):
            raise WorkerDied from None

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    async def end(self) -> int | None:
        """End the worker, and return its exit status."""
        self.kill()
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None
        if not (process := self._process):
            return None
        while process.poll() is None:  # noqa: ASYNC110 - only a thread could wait for it.
            await asyncio.sleep(0.002)
        assert process.stdin
        process.stdin.close()
        self._process = None
        return process.returncode
