"""Spans from real processes, in an OTLP receiver."""

import os
import weakref
from types import SimpleNamespace

import pytest

from gateway.telemetry.facts import RequestFacts
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.tracing import conventions
from gateway.telemetry.tracing.export import SpanExport
from gateway.telemetry.tracing.span import Span, new_id
from tests.rigs.manifests import broker, source, trigger
from tests.rigs.programs import free_port
from tests.support.otlp import Collector, outline
from tests.support.process import start_gateway
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BATCH, BINARY, batch_of

THEIR_TRACE = "0af7651916cd43dd8448eb211c80319c"
THEIRS = {"traceparent": f"00-{THEIR_TRACE}-b7ad6b7169203331-01", "tracestate": "vendor=1"}
HUB = "broker/default/b"


@pytest.fixture(scope="module")
def _processes(tmp_path_factory):
    with RecordingSink() as sink, Collector() as collector:

        def start(name, resources):
            variables = os.environ | collector.variables(OTEL_SERVICE_NAME=name)
            return start_gateway(tmp_path_factory.mktemp(name), resources, env=variables)

        def taking(name, **delivery):
            delivery["backoffDelay"] = "PT0.01S"
            return trigger(
                name, "b", f"{sink.url}/{name}", filters=[{"exact": {"type": name}}], delivery=delivery
            )

        triggers = [
            taking("order", retry=2),
            taking("invoice", retry=0),
            taking("doomed", retry=0, deadLetterSink={"uri": f"{sink.url}/dead"}),
        ]
        with start("broker", [*broker("b"), *triggers]) as hub:
            sources = [
                *source("shop", f"http://127.0.0.1:{hub.internal_port}/default/b", {"u": "p"}, path="/shop"),
                *source("direct", sink.url.replace("//", "//me:s3cret@") + "/?key=s3cret", path="/direct"),
            ]
            with start("edge", sources) as edge:
                yield SimpleNamespace(edge=edge, hub=hub, sink=sink, collector=collector)


@pytest.fixture
def lab(_processes):
    _processes.sink.reset()
    return _processes


def send(lab, event_id, event_type="order", path="/shop", **headers):
    """Send an event through the edge, and return the id of its trace, as the status page has it."""
    lab.edge.post(path, BINARY | {"ce-id": event_id, "ce-type": event_type} | headers, login="u:p")
    return lab.edge.story_of(event_id)["requests"][0]["trace_id"]


def test_one_trace_follows_an_event_through_two_processes_with_a_retry_and_a_reply(lab):
    answers = iter([503, (200, BINARY | {"ce-id": "the reply", "ce-type": "invoice"}, b"{}")])
    lab.sink.answer = lambda received: next(answers) if received.target == "/order" else 202
    spans = lab.collector.trace(send(lab, "followed"), 13)

    reply = [
        f"broker: PRODUCER send {HUB}",
        [f"broker: INTERNAL wait {HUB}"],
        [f"broker: CONSUMER process {HUB}", ["broker: CLIENT POST"]],
    ]
    stored = [
        f"broker: PRODUCER send {HUB}",
        [f"broker: INTERNAL wait {HUB}"],
        [f"broker: CONSUMER process {HUB} !", ["broker: CLIENT POST !"]],
        [f"broker: CONSUMER process {HUB}", ["broker: CLIENT POST"], reply],
    ]
    assert outline(spans) == [
        ["edge: SERVER POST /shop", ["edge: CLIENT POST", ["broker: SERVER POST /default/b", stored]]]
    ]
    attempts = [span for span in spans if span.attributes.get("gateway.sink.role") == "subscriber"]
    assert [each.headers["traceparent"] for each in lab.sink.received] == [
        f"00-{span.trace}-{span.id}-01" for span in attempts
    ]
    assert [span.attributes.get("http.request.resend_count") for span in attempts] == [None, 1, None]
    assert [each.headers.get("tracestate") for each in lab.sink.received] == [None] * 3
    sending, waiting = (
        next(span for span in spans if span.name.startswith(verb)) for verb in ("send", "wait")
    )
    assert waiting.started == sending.started


def test_spans_have_the_conventions_attributes(lab):
    server, client, _, sending, *rest = lab.collector.trace(send(lab, "named", host="e.test:80"), 7)
    event = {
        "cloudevents.event_id": "named",
        "cloudevents.event_source": "/lab",
        "cloudevents.event_type": "order",
    }
    assert server.attributes == event | {
        "http.request.method": "POST",
        "http.route": "/shop",
        "http.response.status_code": 202,
        "url.scheme": "http",
        "url.path": "/shop",
        "server.address": "e.test",
        "client.address": "127.0.0.1",
        "gateway.source": "default/shop",
        "gateway.producer": "u",
    }
    assert {
        "server.port": lab.hub.internal_port,
        "http.response.status_code": 202,
    }.items() <= client.attributes.items()
    assert (event | {"messaging.operation.name": "send"}).items() <= sending.attributes.items()
    (processing,) = (span for span in rest if span.kind == "CONSUMER")
    assert processing.attributes == event | {
        "messaging.system": "cloudevents_gateway",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": HUB,
        "messaging.destination.subscription.name": "default/order",
    }


def test_a_dead_letter_is_in_its_events_trace(lab):
    lab.sink.answer = lambda received: 202 if received.target == "/dead" else 400
    *_, processing, attempt, letter = lab.collector.trace(send(lab, "doomed", "doomed"), 8)
    assert processing.attributes["error.type"] == "dead_lettered"
    assert [
        (span.parent, span.attributes["gateway.sink.role"], span.has_failed) for span in (attempt, letter)
    ] == [
        (processing.id, "subscriber", True),
        (processing.id, "dead_letter", False),
    ]
    assert letter.id in lab.sink.at("/dead")[0].headers["traceparent"]


def test_an_outside_producers_trace_is_linked_and_not_continued(lab):
    origin = f"00-{'1' * 32}-{'2' * 16}-01"
    server, _ = lab.collector.trace(
        send(lab, "linked", path="/direct", **THEIRS, **{"ce-traceparent": origin}), 2
    )
    assert (server.trace != THEIR_TRACE, server.parent, server.links) == (True, "", [THEIR_TRACE, "1" * 32])
    assert (lab.sink.only.headers["ce-traceparent"], lab.sink.only.headers.get("tracestate")) == (
        origin,
        None,
    )


def test_the_internal_port_continues_a_trace_with_its_state(lab):
    lab.hub.post_inside("/default/b", BINARY | {"ce-type": "invoice"} | THEIRS)
    assert lab.collector.trace(THEIR_TRACE, 5)[0].parent == "b7ad6b7169203331"
    assert lab.sink.only.headers["tracestate"] == "vendor=1"


def test_a_sinks_failure_is_in_the_spans_without_its_credentials(lab):
    lab.sink.answer = lambda _: (500, {}, b"s3cret")
    server, client = spans = lab.collector.trace(send(lab, "failed", path="/direct?access_token=s3cret"), 2)
    assert [(span.has_failed, span.attributes["error.type"]) for span in spans] == [
        (True, "502"),
        (True, "500"),
    ]
    assert (server.attributes["gateway.refusal"], client.attributes["server.address"]) == (
        "sink_failed",
        "127.0.0.1",
    )
    assert not any(b"s3cret" in request.body for request in lab.collector.received)


def test_a_batch_is_one_span(lab):
    lab.edge.post("/direct", BATCH, batch_of("first", 2, 3))
    spans = lab.collector.trace(lab.edge.story_of("first")["requests"][0]["trace_id"], 2)
    assert [span.attributes["messaging.batch.message_count"] for span in spans] == [3, 3]


def test_a_request_that_does_not_log_in_is_not_traced(lab):
    lab.edge.post("/shop", BINARY | {"ce-id": "stranger"} | THEIRS, login="u:wrong")
    assert lab.edge.story_of("stranger")["requests"][0]["trace_id"] is None


def test_a_broker_does_not_trace_what_the_edge_chose_not_to(lab, serve):
    variables = lab.collector.variables(OTEL_TRACES_SAMPLER="traceidratio", OTEL_TRACES_SAMPLER_ARG="0")
    edge = serve(
        source("s", f"http://127.0.0.1:{lab.hub.internal_port}/default/b"), env=os.environ | variables
    )
    for event_id, headers in {"bare": {}, "flagged": THEIRS}.items():
        edge.post("/", BINARY | {"ce-id": event_id, "ce-type": "invoice"} | headers)
        assert lab.hub.story_of(event_id)["requests"][0]["trace_id"] is None
    lab.sink.wait_for(2)
    assert {each.id: each.headers.get("traceparent", "")[-3:] for each in lab.sink.received} == {
        "bare": "",
        "flagged": "-00",
    }


async def test_a_traced_request_is_freed_once_its_span_is_encoded(lab, monkeypatch):
    class Head(SimpleNamespace):
        pass

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", lab.collector.url)
    export, facts = SpanExport(Metrics().spans), RequestFacts()
    head = Head(method="POST", target="/", headers={}, span=Span(id=new_id(), parent=None, export=export.add))
    conventions.begin_request(head.span, "/", facts)
    conventions.end_request(head.span, head, facts, is_tls=False)
    alive = weakref.ref(head)
    del head
    export.close()
    assert alive() is None


def test_a_collector_that_hangs_holds_up_neither_events_nor_shutdown(serve, sink, started):
    collector = started(Collector())
    collector.gate.clear()
    # The SDK would wait this long, which is more than the test waits for the exit.
    gateway = serve(
        source("s", sink.url), env=os.environ | collector.variables(OTEL_EXPORTER_OTLP_TIMEOUT="600")
    )
    gateway.post()
    collector.wait_for(1)
    assert [gateway.post().status for _ in range(20)] == [202] * 20
    gateway.process.terminate()
    assert gateway.process.wait(25) == 0


def test_a_collector_that_is_down_is_reported(serve, sink):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "0.1",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
    }
    gateway = serve(source("s", sink.url), env=os.environ | variables)
    gateway.post()
    eventually(lambda: gateway.metric("gateway_spans_total", result="failed") == 2)
    assert "collector does not take spans" in "".join(gateway.status()["alerts"])


def test_a_wrong_variable_turns_only_tracing_off(serve, sink):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    gateway = serve(source("s", sink.url), env=os.environ | variables)
    assert gateway.post("/", BINARY | THEIRS).status == 202
    assert THEIRS.items() <= sink.only.headers.items()
    assert "Use http/protobuf" in "".join(gateway.status()["alerts"])


def test_the_query_of_the_collectors_url_is_not_logged(serve, sink):
    variables = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{free_port()}/spans?key=hush",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
    }
    gateway = serve(source("s", sink.url), env=os.environ | variables)
    gateway.post()
    eventually(lambda: "/spans" in gateway.log.read_text())
    assert "hush" not in gateway.log.read_text()
