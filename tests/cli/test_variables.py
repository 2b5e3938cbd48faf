"""Variables that the environment sets for reasons of its own."""

import os

import pytest

from gateway.cli.serve import serve
from tests.rigs.manifests import source, write
from tests.rigs.programs import GATEWAY, free_port
from tests.support.process import running
from tests.support.waiting import eventually
from tests.support.wire import Wire


@pytest.mark.parametrize(
    ("value", "port"), [("tcp://10.0.0.1:80", 8080), ("udp://[fd00::1]:53", 8080), ("81", 81)]
)
def test_a_services_variable_is_not_taken_for_a_flag(monkeypatch, value, port):
    monkeypatch.setenv("GATEWAY_PORT", value)
    assert serve.make_context("serve", []).params["port"] == port


def test_serve_starts_beside_services_that_are_named_like_its_flags(started, sink, tmp_path):
    links = dict.fromkeys(("GATEWAY_PORT", "GATEWAY_INTERNAL_PORT"), "tcp://10.0.0.1:80")
    file = write(tmp_path / "a.yaml", source("s", sink.url))
    port = free_port()
    command = [
        *GATEWAY,
        "serve",
        "-f",
        file,
        "--port",
        port,
        "--admin-port",
        free_port(),
        "--data-dir",
        tmp_path,
    ]
    started(running(command, port, tmp_path / "log", env=os.environ | links))
    with Wire(port) as wire:
        eventually(lambda: wire.post().status == 202)
