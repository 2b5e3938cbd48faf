"""An event with Latin-1 headers, followed through one gateway's source, broker and reports."""

import json

import pytest

from tests.rigs.manifests import broker, reference_to, trigger
from tests.support.brokers import of_type
from tests.support.process import start_gateway
from tests.support.producers import guarded, user
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BINARY, latin1

# The sink's server writes a response's headers in Latin-1.
RESPONSES = {"/refuses": 400, "/replies": (200, BINARY | {"ce-type": "réponse"}, b"")}


@pytest.fixture(scope="module")
def sink():
    with RecordingSink() as sink:
        sink.answer = lambda received: RESPONSES.get(received.target, 202)
        yield sink


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, sink):
    def to(target, event_type, **spec):
        return trigger(f"t{event_type.encode().hex()}", "b", sink.url + target, **of_type(event_type), **spec)

    store = broker("b")
    resources = [
        *store,
        *guarded(
            {"ref": reference_to(store[0])},
            {"basicAuths": [user("u", allow=[{"exact": {"subject": "Köln"}}])]},
            schemas=[{"type": "geprüft", "schema": {"type": "object"}}],
            deduplication={},
            stampIdentity=True,
        ),
        to("/replies", "question"),
        to("/gets-replies", "réponse"),
        to("/refuses", "dead", delivery={"deadLetterSink": {"uri": f"{sink.url}/dead"}}),
        to("/refuses", "parked"),
        to("/traced", "traced"),
    ]
    with start_gateway(tmp_path_factory.mktemp("latin1"), resources) as gateway:
        yield gateway


def post(gateway, event_type, more=None, body=b""):
    headers = BINARY | {"ce-id": "né", "ce-subject": "Köln", "ce-type": event_type} | (more or {})
    return gateway.post("/", {name: latin1(text) for name, text in headers.items()}, body, login="u:p")


def test_allow_reads_the_text(gateway):
    assert [post(gateway, "any", {"ce-subject": city}).status for city in ("Köln", "Kéln")] == [202, 403]


def test_the_schema_of_the_type_applies(gateway):
    assert [post(gateway, "geprüft", body=data).status for data in (b"{}", b"[]")] == [202, 422]


def test_the_status_page_shows_a_refused_event_as_text(gateway):
    assert post(gateway, "verwehrt-ä", {"ce-subject": "Bonn"}).status == 403
    assert '"verwehrt-ä"' in json.dumps(gateway.status(), ensure_ascii=False)


def test_a_reply_reaches_the_trigger_for_its_text_with_its_bytes(gateway, sink):
    assert post(gateway, "question").status == 202
    (reply,) = eventually(lambda: sink.at("/gets-replies"))
    assert reply.headers["ce-type"] == latin1("réponse")


def test_a_dead_letter_keeps_the_bytes(gateway, sink):
    assert post(gateway, "dead").status == 202
    (letter,) = eventually(lambda: sink.at("/dead"))
    assert (letter.headers["ce-subject"], letter.headers["ce-knativeerrorcode"]) == (latin1("Köln"), "400")


def test_a_parked_event_is_listed_as_text(gateway):
    assert post(gateway, "parked").status == 202
    assert [each["id"] for each in eventually(gateway.parked_events)] == ["né"]


def test_a_tracing_header_that_is_not_ascii_does_not_stop_the_event(gateway, sink):
    assert post(gateway, "traced", {"x-request-id": "é", "traceparent": "00-a-b-01"}).status == 202
    (traced,) = eventually(lambda: sink.at("/traced"))
    assert (traced.headers["traceparent"], traced.headers.get("x-request-id")) == ("00-a-b-01", None)
