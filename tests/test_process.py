"""Signals, and standard streams that are closed or unread."""

import fcntl
import mmap
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.rigs.manifests import source
from tests.rigs.programs import GATEWAY, free_port, running
from tests.support.waiting import eventually

FLOOD_THE_LOG = """
from prometheus_client import generate_latest
from gateway.telemetry import logs, metrics
logs.configure("info", "json")
for _ in range(100):
    logs.log.info("x" * 100_000)
print(generate_latest(metrics.new_registry()).decode())
"""


@pytest.fixture
def full_pipe():
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    yield writing
    os.close(reading)
    os.close(writing)


def test_a_log_that_nobody_reads_holds_up_neither_requests_nor_shutdown(serve, sink, full_pipe):
    gateway = serve(source("s", sink.url, {"u": "p"}), stderr=full_pipe)
    assert {gateway.post().status for _ in range(210)} == {401}
    assert (gateway.post(login="u:p").status, gateway.admin("/healthz").status) == (202, 200)
    gateway.terminate()


def test_log_lines_that_do_not_fit_are_counted(full_pipe):
    result = subprocess.run(
        [sys.executable, "-c", FLOOD_THE_LOG], stdout=subprocess.PIPE, stderr=full_pipe, timeout=60
    )
    assert b"\ngateway_log_dropped_lines_total 17.0\n" in result.stdout


@pytest.mark.parametrize("closed", [(1,), (0, 1, 2)])
def test_it_runs_and_stops_cleanly_with_closed_streams(serve, sink, closed):
    gateway = serve(source("s", sink.url), "--access-log", preexec_fn=lambda: list(map(os.close, closed)))
    assert gateway.post().status == 202
    gateway.terminate()


def test_sighup_reads_the_files_again_even_if_they_look_unchanged(serve, sink):
    gateway = serve(source("s", sink.url, {"u": "old"}))
    # A write through a mapping that is already dirty leaves the file's times as they are.
    with gateway.file.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        at = mapped.find(b'"old"')
        mapped[at : at + 5] = b'"mid"'
        gateway.file.touch()
        eventually(lambda: gateway.post(login="u:mid").status == 202)
        mapped[at : at + 5] = b'"new"'
        gateway.process.send_signal(signal.SIGHUP)
        eventually(lambda: gateway.post(login="u:new").status == 202)
    assert len(gateway.logged("reloading")) == 1


def test_a_command_for_a_terminal_stops_cleanly_at_sighup(tmp_path):
    # The tests themselves may run under nohup.
    heed_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    command = [*GATEWAY, "display", "--port", port := free_port()]
    with running(command, port, tmp_path / "log", preexec_fn=heed_hangups) as process:
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0


def test_during_start_up_sighup_waits_and_sigterm_has_a_handler(tmp_path):
    """Without a handler, the first process of a container would ignore SIGTERM."""
    os.mkfifo(manifests := tmp_path / "manifests")
    with subprocess.Popen([*GATEWAY, "serve", "-f", manifests]) as process:
        with manifests.open("w"):
            process.send_signal(signal.SIGHUP)
            process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
