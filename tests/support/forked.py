"""Starts our commands without the second that their imports take, by forking a process that has them.

The fork is a real process, with its own signals, streams, variables and exit status. It shares its
interpreter's options and its seed for `hash` with the other forks.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import cache
from pathlib import Path

from tests.rigs.programs import GATEWAY

_SCRIPTS = {Path(sys.executable).with_name(name) for name in ("memory-broker", "redis-broker")}
# Variables that the interpreter and the C library read as they start.
_READ_AT_START = ("PYTHON", "LD_", "MALLOC_", "LANG", "LC_", "TZ")
_SERVERS_VARIABLES = dict(os.environ)
_one_request_at_a_time = threading.Lock()


def _read_at_start(variables):
    return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}


def can_start(command, popen):
    """Whether a fork would do what `subprocess.Popen` does with these arguments."""
    return (
        (tuple(command[: len(GATEWAY)]) == GATEWAY or Path(command[0]) in _SCRIPTS)
        and popen.keys() <= {"env", "cwd"}
        and _read_at_start(popen.get("env", os.environ)) == _read_at_start(_SERVERS_VARIABLES)
        # `python -m` prefers a package in its working folder.
        and not ("cwd" in popen and Path(popen["cwd"], "gateway").exists())
    )


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server"],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            cwd=Path(__file__).parents[2],
            env=_SERVERS_VARIABLES,
        )
    return ours, process


def _ask(request, streams=()):
    with _one_request_at_a_time:
        connection, _ = _server()
        socket.send_fds(connection, [json.dumps(request).encode()], [each.fileno() for each in streams])
        answer = connection.recv(64)
    assert answer, "the fork server has ended"
    return json.loads(answer)


class Fork:
    """A command that is running. It stands in for a `subprocess.Popen` whose streams are files."""

    def __init__(self, command, stdin, stdout, stderr, env=os.environ, cwd="."):
        self.args, self.returncode = command, None
        request = {
            "command": command,
            "variables": {name: os.fspath(value) for name, value in env.items()},
            "folder": str(Path(cwd).resolve()),
        }
        self.pid = _ask(request, (stdin, stdout, stderr))

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=60):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, number):
        # Only `poll` reaps the process, so until then no other can have its id.
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
