"""Ports and stopping."""

import signal
import socket

from tests.rigs.manifests import source
from tests.rigs.programs import is_listening
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually
from tests.support.wire import BATCH, Wire, batch_of, request


def test_sigterm_turns_readiness_off_finishes_requests_on_both_ports_and_exits(serve, sink):
    resources = source("out", sink.url) + source("in", sink.url, adapterOverrides={"public": False})
    gateway = serve(resources, "--drain-timeout", "1h")
    with gateway.connect() as idle, gateway.connect() as uploading, Wire(gateway.internal_port) as waiting:
        assert idle.send(request() + b"\r\n").answer().status == 202
        sink.gate.clear()
        uploading.send(request(body=b"abcdef")[:-3])
        waiting.send(request())
        sink.wait_for(2)

        gateway.process.terminate()
        eventually(lambda: gateway.admin("/readyz").status == 503)
        assert gateway.admin("/healthz").status == 200
        assert idle.is_closed_by_peer()
        assert not is_listening(gateway.port)

        uploading.send(b"def")
        sink.gate.set()
        for wire in (uploading, waiting):
            answer = wire.answer()
            assert (answer.status, answer.headers["connection"]) == (202, "close")
        assert gateway.process.wait(30) == 0


def test_a_request_that_outlasts_the_drain_gets_503(serve, sink):
    gateway = serve(source("s", sink.url), "--drain-timeout", "200ms")
    sink.gate.clear()
    with gateway.connect() as wire:
        wire.send(request("/", BATCH, batch_of("a", "b")))
        sink.wait_for(1)
        gateway.process.terminate()
        assert wire.answer().problem.items() >= {"status": 503, "index": 0}.items()
    assert gateway.process.wait(30) == 0
    assert gateway.logged("stopped")[0]["connections_cut"] == 1


def test_under_load_every_event_that_the_sink_got_is_answered(serve, sink):
    gateway = serve(source("s", sink.url))
    with steady_traffic(gateway.port) as traffic:
        gateway.process.terminate()
        assert gateway.process.wait(30) == 0
    assert sorted(sink.ids) == sorted(traffic.accepted)


def test_a_second_signal_ends_a_drain(serve, sink):
    gateway = serve(source("s", sink.url), "--sink-timeout", "1h", "--drain-timeout", "1h")
    sink.gate.clear()
    with gateway.connect() as wire:
        wire.send(request())
        sink.wait_for(1)
        gateway.process.terminate()
        eventually(lambda: gateway.logged("draining"))
        gateway.process.send_signal(signal.SIGINT)
        assert gateway.process.wait(30) == 130


def test_a_source_leaves_the_public_port_even_while_the_internal_one_is_taken(serve, sink):
    gateway = serve(source("s", sink.url))
    with socket.create_server(("127.0.0.1", gateway.internal_port)):
        gateway.reload(source("s", sink.url, adapterOverrides={"public": False}))
        assert gateway.post().status == 404
    eventually(lambda: is_listening(gateway.internal_port))
    assert gateway.post_inside().status == 202
