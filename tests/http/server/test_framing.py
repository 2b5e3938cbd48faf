"""Where one request ends and the next begins."""

import socket
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import Reason, Refusal
from gateway.http.server.http1.head import parse_head
from gateway.http.server.problems import STATUS
from tests.rigs.manifests import source
from tests.support.process import start_gateway
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BINARY, request


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with RecordingSink() as sink:
        resources = source("open", sink.url) + source("locked", sink.url, {"u": "p"}, path="/locked")
        with start_gateway(tmp_path_factory.mktemp("framing"), resources) as gateway:
            gateway.sink = sink
            yield gateway


@pytest.fixture(autouse=True)
def _forget_events(gateway):
    gateway.sink.reset()


def with_lines(*lines):
    return (
        request("/", BINARY | {"content-length": None})[:-2]
        + b"".join(line + b"\r\n" for line in lines)
        + b"\r\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        with_lines(b"Content-Length: 0", b"Transfer-Encoding: chunked"),
        with_lines(b"Content-Length: 0", b"Content-Length: 5"),
        with_lines(b"Content-Length : 5"),
        with_lines(b"Content-Length: +5"),
        with_lines("Content-Length: \u0665".encode()),
        with_lines(b"Transfer-Encoding: gzip, chunked"),
        with_lines(b"X: a\nContent-Length: 5"),
        with_lines(b"X: a", b" folded"),
        with_lines(b"x-request-id: a\rb"),
        with_lines(b"X: a\0b"),
        with_lines(b"Transfer-Encoding: chunked") + b"zz\r\n",
        with_lines(b"Transfer-Encoding: chunked") + b"1\r\nabc1\r\nd\r\n0\r\n\r\n",
        b"POST /a b HTTP/1.1\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    ],
    ids=lambda text: repr(text[-45:]),
)
def test_doubtful_framing_is_refused_and_ends_the_connection(gateway, text):
    with gateway.connect() as wire:
        assert wire.send(text + request()).answer().outcome == (400, "malformed_request")
        assert wire.is_closed_by_peer()
    assert gateway.sink.received == []


@pytest.mark.parametrize(
    ("text", "hint"), [(b"\x16\x03\x01\x02\x00", "TLS"), (b"POST / HTTP/1.1\n\n", "CR LF")]
)
def test_another_protocol_is_refused_at_once(gateway, text, hint):
    with gateway.connect() as wire:
        assert hint in wire.send(text).answer().detail


def test_a_refused_body_is_never_read_as_a_request(gateway):
    with gateway.connect() as wire:
        assert wire.post("/locked", body=request()).status == 401
        assert wire.post("/", BINARY | {"ce-id": "next"}).status == 202
    assert gateway.sink.ids == ["next"]


def test_pipelined_requests_are_answered_in_order(gateway):
    with gateway.connect() as wire:
        wire.send(
            request(body=b"a") + b"\r\n" + request("/locked") + request(method="HEAD") + request(body=b"b")
        )
        assert [wire.answer(with_body=step != 2).status for step in range(4)] == [202, 401, 405, 202]
    assert [received.body for received in gateway.sink.received] == [b"a", b"b"]


def test_a_request_may_come_a_byte_at_a_time(gateway):
    with gateway.connect() as wire:
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in request(body=b"abc"):
            wire.send(bytes([byte]))
        assert wire.answer().status == 202
    assert gateway.sink.only.body == b"abc"


def test_a_client_that_stops_sending_still_gets_its_answer(gateway):
    with gateway.connect() as wire:
        wire.send(request(body=b"abc").replace(b"HTTP/1.1", b"HTTP/1.0")).socket.shutdown(socket.SHUT_WR)
        assert wire.answer().status == 202


def test_a_body_that_is_cut_short_is_not_forwarded(gateway):
    with gateway.connect() as wire:
        wire.send(request(body=b"abcdef")[:-1]).socket.shutdown(socket.SHUT_WR)
        assert wire.answer().outcome == (400, "client_gone")
    assert gateway.sink.received == []


def test_a_reset_while_the_sink_works_frees_what_the_request_held(gateway):
    gateway.sink.gate.clear()
    with gateway.connect() as wire:
        wire.send(request(body=b"abc"))
        gateway.sink.wait_for(1)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: gateway.metric("gateway_body_bytes") == gateway.metric("gateway_connections") == 0)


@given(st.lists(st.binary(max_size=6) | st.sampled_from([b"\r\n", b"\n", b":", b"x", b"content-length: 1"])))
def test_no_header_that_is_read_holds_a_line_end(pieces):
    head = (b"POST / HTTP/1.1\r\n" + b"".join(pieces) + b"\r\n\r\n").partition(b"\r\n\r\n")[0] + b"\r\n"
    try:
        headers = parse_head(head).headers
    except Refusal:
        headers = {}
    assert not set("".join(map("".join, headers.items()))) & set("\r\n\0")


def test_every_reason_has_a_status():
    assert STATUS.keys() == set(Reason)
