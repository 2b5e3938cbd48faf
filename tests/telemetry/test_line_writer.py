import os
import subprocess

from gateway.telemetry.line_writer import LineWriter
from gateway.telemetry.series import CounterSeries
from tests.rigs.manifests import source
from tests.support.waiting import eventually
from tests.support.wire import BATCH, batch_of


def test_closing_writes_every_line_in_order(tmp_path):
    lines = [b"%d\n" % number for number in range(10_000)]
    with (tmp_path / "log").open("wb") as file:
        writer = LineWriter(file.fileno(), CounterSeries())
        for line in lines:
            writer.write(line)
        writer.close()
    assert (tmp_path / "log").read_bytes() == b"".join(lines)


def test_a_stalled_reader_loses_whole_lines_which_are_counted():
    reading, writing = os.pipe()
    dropped, line = CounterSeries(), b"x" * 999 + b"\n"
    writer = LineWriter(writing, dropped)
    for _ in range(10_000):
        writer.write(line)
    assert 1000 < dropped.value < 2000

    def takes_a_line():
        before = dropped.value
        writer.write(line)
        return dropped.value == before

    with os.fdopen(reading, "rb") as reader:
        assert reader.read((10_000 - dropped.value) * 1000) == line * (10_000 - dropped.value)
        eventually(takes_a_line)
        assert reader.readline() == line
    writer.close()
    os.close(writing)


def test_an_access_log_that_nobody_reads_delays_neither_events_nor_shutdown(serve, sink):
    gateway = serve(source("s", sink.url), "--access-log", stdout=subprocess.PIPE)
    # Each of these lines is over a quarter of what a pipe holds.
    ids = [f"{number:0120}" for number in range(150)]
    assert [gateway.post("/", BATCH, batch_of(*ids)).status for _ in range(6)] == [202] * 6
    gateway.terminate()
    gateway.process.stdout.close()


def test_an_access_log_that_cannot_be_written_is_reported(serve, sink):
    gateway = serve(source("s", sink.url), "--access-log", stdout=subprocess.PIPE)
    gateway.process.stdout.close()
    assert gateway.post().status == 202
    eventually(lambda: "access log cannot be written: Broken pipe" in "".join(gateway.status()["alerts"]))
    assert len(gateway.logged("cannot write the access log")) == 1
