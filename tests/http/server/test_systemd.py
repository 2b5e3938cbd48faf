"""The units in deploy/systemd, and a restart on sockets that systemd keeps open."""

import os
import shlex
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import psutil
import pytest

from tests.rigs.manifests import source, write
from tests.rigs.programs import GATEWAY, free_port, running
from tests.support import needs
from tests.support.waiting import eventually
from tests.support.wire import BINARY, Wire

pytestmark = pytest.mark.second_tier


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    analyze = needs.program("systemd-analyze")
    for unit in (needs.ROOT / "deploy" / "systemd").iterdir():
        text = unit.read_text().replace("/opt/cloudevents-gateway/bin", str(Path(GATEWAY[0]).parent))
        (tmp_path / unit.name).write_text(text)
    result = subprocess.run([analyze, "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    # A misspelt key is only a warning, with the name of its file.
    assert (result.returncode, "cloudevents-gateway" in result.stderr) == (0, False), result.stderr


def activated(tmp_path, resources, ports, script, *flags):
    """Run a shell script with sockets on these ports. In it, `serve` runs the gateway."""
    serve = [*GATEWAY, "serve", "-f", write(tmp_path / "manifests.yaml", resources), "--data-dir", tmp_path]
    command = shlex.join(map(str, [*serve, "--admin-port", free_port(), *flags]))
    return running(
        [
            needs.program("systemd-socket-activate"),
            *(f"--listen=127.0.0.1:{port}" for port in ports),
            *(f"--setenv={name}" for name in os.environ.keys() & {"PYTHONPATH"}),
            f"--setenv=NOTIFY_SOCKET={tmp_path / 'notify'}",
            *("sh", "-c", f"serve() {{ sh -c 'LISTEN_PID=$$ exec \"$@\"' - {command}; }}; {script}"),
        ],
        ports[0],
        tmp_path / "log",
    )


def test_a_restart_refuses_no_connection_and_no_request(tmp_path, sink, started):
    resources = source("out", sink.url) + source("in", sink.url, adapterOverrides={"public": False})
    ports, ids, statuses, is_sending = (free_port(), free_port()), count(), [], True
    notices = started(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    notices.bind(str(tmp_path / "notify"))
    notices.settimeout(60)

    def send(port):
        while is_sending:
            with Wire(port) as wire:
                statuses.append(wire.post("/", BINARY | {"ce-id": next(ids)}).status)

    flags = "--port", ports[0], "--internal-port", ports[1]
    with (
        activated(tmp_path, resources, ports, "serve && serve", *flags) as shell,
        ThreadPoolExecutor() as pool,
    ):
        senders = [pool.submit(send, port) for port in ports * 2]
        try:
            for is_last in (False, True):
                assert notices.recv(100) == b"READY=1"
                goal = len(statuses) + 50
                eventually(lambda goal=goal: len(statuses) > goal or any(each.done() for each in senders))
                if is_last:
                    is_sending = False
                    for each in senders:
                        each.result()
                psutil.Process(shell.pid).children(recursive=True)[-1].send_signal(signal.SIGTERM)
            assert shell.wait(60) == 0
        finally:
            is_sending = False
            for left in psutil.Process(shell.pid).children(recursive=True) if shell.poll() is None else ():
                left.kill()
            shell.kill()
    assert (set(statuses), len(sink.received)) == ({202}, len(statuses))


def test_a_socket_on_another_port_is_an_error_that_names_both(tmp_path):
    with activated(tmp_path, source("s", "http://a.test"), [port := free_port()], "serve") as shell:
        assert shell.wait(60) == 2
    assert f"{port}), but --port is 8080" in (tmp_path / "log").read_text()
