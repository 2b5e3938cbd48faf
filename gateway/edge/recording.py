"""Counts and traces a request as it passes its phases. Nothing here decides whether it is accepted."""

from contextlib import suppress

from gateway.edge.auth.logins import LoginRefusal
from gateway.edge.producer import Caller
from gateway.edge.source import Marks, Source
from gateway.errors import BatchRefusal, Refusal
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.server.http1.head import path_of
from gateway.http.server.messages import Request
from gateway.http.sinks.sink import Sink
from gateway.http.sinks.traced import TracedSink
from gateway.telemetry.facts import name_of
from gateway.telemetry.tracing import conventions


def logged_in(request: Request, source: Source, caller: Caller) -> None:
    """Count the request as its producer's, and pick up its trace. So a stranger cannot cause a span."""
    facts, headers, producer = request.facts, request.headers, caller.producer
    facts.producer = producer.name
    facts.credential = caller.entry
    caller.use.latest = facts
    producer.usage.last_login = facts.time
    producer.usage.requests += 1

    context = request.context
    for name in source.context_headers:
        if name in headers:
            context[name] = headers[name]
    tracer = source.recorder.tracer
    if tracer and (span := tracer.begin(context, source.is_inside, headers.get("user-agent", ""))):
        request.span = span
        conventions.begin_request(span, source.route_of(path_of(request)), facts)


def decoded(request: Request, events: Event | Batch) -> None:
    if isinstance(events, Event):
        request.facts.event = name_of(events.attributes)
        if request.span:
            conventions.link_to_origin(request.span, events.attributes)
    else:
        request.facts.batch_size = len(events)


def sink_for(request: Request, source: Source, marks: Marks) -> Sink:
    """Return the sink, or for marked events the refused sink. In a traced request, each send is a span."""
    sink = source.refused_sink if marks else source.sink
    assert sink
    if request.span is None:
        return sink
    endpoint = source.plan.refused_sink if marks else source.plan.sink
    assert endpoint
    return TracedSink(sink, endpoint, request.span, {"gateway.sink.role": "refused"} if marks else {})


def sent(source: Source, caller: Caller, taken: int, seconds: float, marks: Marks) -> None:
    """Record a send, of which the sink or the refused sink took this many events."""
    if marks:
        source.recorder.kept.value += taken
        return
    source.recorder.sink_seconds.observe(seconds)
    source.recorder.events.value += taken
    caller.producer.usage.events += taken


def left_out(request: Request, source: Source, is_duplicate: list[bool]) -> None:
    """Record which of the request's events are duplicates."""
    request.facts.duplicates = int("".join("1" if each else "0" for each in reversed(is_duplicate)), 2)
    source.recorder.duplicates.inc(sum(is_duplicate))


def refused(request: Request, source: Source, refusal: Refusal, events: object) -> Refusal:
    """Note whose request is refused, and which event is at fault. Return the refusal."""
    facts = request.facts
    if isinstance(refusal, LoginRefusal):
        facts.producer = refusal.producer
    if facts.producer is not None and (producer := source.producers.get(facts.producer)):
        producer.usage.refused += 1
    if isinstance(refusal, BatchRefusal) and isinstance(events, Batch):
        with suppress(InvalidEvent):
            facts.event = name_of(events.as_sent(refusal.index).attributes)
    elif source.webhooks and not facts.event:
        claimed = source.webhooks.decoder.claimed_in(request.headers)
        facts.event = name_of({"source": "", "type": ""} | claimed) if "id" in claimed else None
    return refusal
