"""Starting and stopping the programs of a test."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

GATEWAY = (sys.executable, "-m", "gateway")
TOOLS = Path(__file__).parents[2] / ".tools" / "bin"

# No test sends these, so they mean that native code has crashed.
_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

# Below the range that the kernel hands out.
_PORTS = range(10_000, 30_000)
_PORTS_FOR_A_PROCESS = 200


@cache
def _own_ports() -> Iterator[int]:
    """Claim a block of ports, so that no other test process takes one between the check and its use."""
    for first in _PORTS[::_PORTS_FOR_A_PROCESS]:
        with socket.socket() as claim, suppress(OSError):
            claim.bind(("127.0.0.1", first))
            # The block's first port stays bound until this process ends.
            claim.detach()
            return itertools.cycle(range(first + 1, first + _PORTS_FOR_A_PROCESS))
    raise RuntimeError("no free block of ports")


def free_port() -> int:
    for port in itertools.islice(_own_ports(), _PORTS_FOR_A_PROCESS):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise RuntimeError("no free port")


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([str(TOOLS), os.environ["PATH"], "/usr/sbin"]))


def program(name: str) -> str:
    return find_program(name) or sys.exit(f"{name} is missing. `make test-tools` installs it.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(
    command: Sequence[object], port: int, log: Path, start: Any = subprocess.Popen, **popen: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """The process, once it listens on the port. Both of its outputs go to the log unless `popen` differs.

    If the process has crashed by the end of the block, that raises an error.
    """
    with Path(os.devnull).open("rb") as nothing, log.open("ab") as output:
        streams = {"stdin": nothing, "stdout": output, "stderr": output}
        process = start([str(word) for word in command], **(streams | popen))
    try:
        deadline = time.monotonic() + 60
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.01)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if -process.returncode in _CRASH_SIGNALS:
            crash = signal.Signals(-process.returncode).name
            raise RuntimeError(f"{command[0]} died of {crash}:\n{log.read_text()[-2000:]}")
