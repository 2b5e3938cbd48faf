"""Imports the gateway once, and forks a process for each command that `tests.support.forked` asks for.

Standard input is a socket. Each message on it is a request in JSON, and gets one answer.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import sys
import threading

_COMMANDS = ("serve", "check", "send", "parked", "hash_password", "triggermesh.commands")
_MODULES = (*(f"gateway.cli.{name}" for name in _COMMANDS), "gateway.control.feeds.files", "structlog")
_LARGEST_REQUEST = 1 << 18


def _exit_status(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _answer_until_forked(tests):
    """Return, only in a new child, its request and its three streams. The server ends with the tests."""
    while True:
        message, streams, _, _ = socket.recv_fds(tests, _LARGEST_REQUEST, 3)
        if not message:
            os._exit(0)
        request = json.loads(message)
        if "poll" in request:
            answer = _exit_status(request["poll"])
        elif (answer := os.fork()) == 0:
            return request, streams
        for stream in streams:
            os.close(stream)
        tests.send(json.dumps(answer).encode())


def main():
    for module in _MODULES:
        importlib.import_module(module)
    assert threading.active_count() == 1, "an import started a thread, which a fork would lose"
    # A child's garbage collector would otherwise copy every page that the imports filled.
    gc.freeze()

    with socket.socket(fileno=os.dup(0)) as tests:
        request, streams = _answer_until_forked(tests)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["variables"])
    match request["command"]:
        case [_, "-m", module, *arguments]:
            sys.argv[1:] = arguments
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments]:
            sys.argv[1:] = arguments
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
