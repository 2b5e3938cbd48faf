"""Batches from an edge to a broker in another process."""

import json
import socket
import struct

import pytest

from tests.rigs.manifests import broker, source, trigger
from tests.support.process import start_gateway
from tests.support.producers import guarded, user
from tests.support.waiting import eventually
from tests.support.wire import BATCH, BINARY, batch_of, envelope, request

STORED = (202, {"gateway-broker": "1"}, b"")
TRACED = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "tracestate": "a=b", "x-request-id": "r1"}
AWKWARD = [
    envelope(',"data": {"n": 1.10, "big":1e400 ,"s":"\\u00e9"}', id="raw"),
    envelope(id="text", datacontenttype="text/plain", data="two\nlines"),
    envelope(id="bytes", data_base64="AP8="),
    envelope(id="empty", blank="", absent=None),
    envelope(id="null", data=None),
    envelope(id="typed", Count=7, flag=True),
    envelope(id="structured", subject="é 100%", count=7, data=[1, 2]),
    envelope(id="old", specversion="0.3", datacontentencoding="base64", data="aGk="),
    envelope(id="claims", authid="admin", authclaims="{}"),
]


@pytest.fixture
def start_broker(started, tmp_path, sink):
    def start(*flags):
        (folder := tmp_path / "broker").mkdir()
        manifests = [*broker("b"), trigger("t", "b", sink.url, ordered=True)]
        return started(start_gateway(folder, manifests, *flags))

    return start


def address(broker_process):
    return f"http://127.0.0.1:{broker_process.internal_port}/default/b"


def requests_at(broker_process):
    return broker_process.metric("gateway_requests_total", source="broker/default/b")


def test_a_batch_of_100_is_one_request_once_the_broker_is_known(serve, start_broker, sink):
    behind = start_broker()
    edge = serve(source("s", address(behind)))
    assert edge.post("/", BATCH, batch_of(*range(100))).status == 202
    assert requests_at(behind) == 2
    assert edge.post("/", BATCH, batch_of(*range(100, 200))).status == 202
    assert requests_at(behind) == 3
    sink.wait_for(200)
    assert sink.ids == [str(number) for number in range(200)]


def test_the_subscriber_gets_the_same_bytes_as_one_by_one(serve, start_broker, sink):
    behind = start_broker("--trusted-relay", "127.0.0.1/32")
    stamps = {"stampIdentity": True, "ceOverrides": {"extensions": {"team": "a", "type": "changed"}}}
    edge = serve(source("s", address(behind), {"ann": "p"}, **stamps))
    for each in AWKWARD:
        assert edge.post("/", BATCH | TRACED, b"[%b]" % each, login="ann:p").status == 202
    assert edge.post("/", BATCH | TRACED, b"[%b]" % b",".join(AWKWARD), login="ann:p").status == 202
    count = len(AWKWARD)
    assert requests_at(behind) == count + 1
    sink.wait_for(2 * count)
    assert sink.received[count:] == sink.received[:count]
    assert sink.received[count].headers.items() >= (TRACED | {"ce-authid": "ann", "ce-team": "a"}).items()


def test_duplicates_are_left_out_of_a_whole_batch(serve, start_broker, sink):
    behind = start_broker()
    edge = serve(source("s", address(behind), deduplication={"window": "PT1M"}))
    for ids in ("b", "abcd", "abcde"):
        assert edge.post("/", BATCH, batch_of(*ids)).status == 202
    sink.wait_for(5)
    assert (sink.ids, requests_at(behind)) == (list("bacde"), 3)


@pytest.mark.parametrize("limit", [("--max-batch", 3), ("--max-body", 300)])
def test_a_batch_over_the_brokers_limit_arrives_one_by_one(serve, start_broker, sink, limit):
    behind = start_broker(*limit)
    assert serve(source("s", address(behind))).post("/", BATCH, batch_of(*"abcdefgh")).status == 202
    sink.wait_for(8)
    assert (sink.ids, requests_at(behind)) == (list("abcdefgh"), 9)


def test_only_a_brokers_own_address_has_the_header(serve, sink):
    sink.answer = lambda _: STORED
    gateway = serve([*broker("b"), *source("s", sink.url)])
    assert gateway.post_inside("/default/b").headers["gateway-broker"] == "1"
    assert "gateway-broker" not in gateway.post().headers


@pytest.fixture
def counted(serve, sink):
    """An edge with deduplication and 9 events of quota left, which knows that `sink` is a broker."""
    sink.answer = lambda _: STORED
    credentials = {"basicAuths": [user("ann", quota="10/year")]}
    edge = serve(guarded(sink.url, credentials, deduplication={"window": "PT1M"}))
    assert edge.post("/", BINARY, login="ann:p").status == 202
    return edge


def test_a_failed_whole_batch_is_refunded_so_that_it_can_be_sent_again(counted, sink):
    sink.answer = lambda _: 503
    refused = counted.post("/", BATCH, batch_of(*range(9)), login="ann:p")
    assert refused.problem["index"] == 0
    assert "may have later ones too" in refused.detail
    sink.answer = lambda _: STORED
    assert counted.post("/", BATCH, batch_of(*range(9)), login="ann:p").status == 202
    assert len(json.loads(sink.received[-1].body)) == 8


def test_a_whole_batch_whose_producer_hangs_up_stays_charged(counted, sink):
    sink.gate.clear()
    with counted.connect() as wire:
        wire.send(request("/", BATCH, batch_of(*range(6)), login="ann:p"))
        sink.wait_for(2)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: counted.metric("gateway_requests_total") == 2)
    sink.gate.set()
    # None of them counts as a duplicate, so these four are one too many.
    assert counted.post("/", BATCH, batch_of(*range(4)), login="ann:p").outcome == (429, "quota_exceeded")
    assert counted.post("/", BATCH, batch_of(*range(3)), login="ann:p").status == 202
