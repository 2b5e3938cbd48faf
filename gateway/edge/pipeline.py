"""The path of an event from socket to sink."""

from contextlib import suppress

from gateway.bounds.turns import in_turns
from gateway.edge import cors
from gateway.edge.auth.logins import LoginRefusal
from gateway.edge.forwarding import forward, forward_counted
from gateway.edge.producer import Producer
from gateway.edge.routes import RouteTable
from gateway.edge.source import Source
from gateway.edge.validation_request import validation_response
from gateway.errors import BatchOutcome, BatchRefusal, Reason, Refusal
from gateway.events import http
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.server.http1.body import BodyReader
from gateway.http.server.http1.head import host_of, path_of
from gateway.http.server.messages import Request, Response
from gateway.http.server.problems import refusal_of_invalid
from gateway.http.sinks.sink import Sink
from gateway.http.sinks.traced import TracedSink
from gateway.telemetry.facts import RequestFacts, name_of
from gateway.telemetry.tracing import conventions
from gateway.telemetry.tracing.span import Span

_EVENT_METHODS = ("POST", "PUT")
_UNAUTHENTICATED = (Reason.MISSING_CREDENTIALS, Reason.WRONG_CREDENTIALS)


class Pipeline:
    """Serves the sources of one port."""

    def __init__(self, bodies: BodyReader, max_batch: int) -> None:
        self.routes: RouteTable[Source] | None = None
        self._bodies = bodies
        self._max_batch = max_batch

    async def handle(self, request: Request) -> Response:
        """Route, authenticate, limit, read, decode, authorise and forward one request. Raises Refusal."""
        source = self._route(request)
        headers = request.headers
        authenticator = source.authenticator
        caller = source.anonymous
        facts = request.facts
        body = None
        load: Event | Batch | Response | None = None
        try:
            may_be_no_event = source.webhooks or request.method not in _EVENT_METHODS
            if may_be_no_event and (response := _response_if_no_event(request, source)):
                return response
            if authenticator:
                caller = authenticator.recognise(request) or await authenticator.authenticate(request)
                if caller is None:
                    body = await self._bodies.read_unverified(request, source.name, source.takes_large_bodies)
                    caller = await authenticator.authenticate_body(request, body)
            assert caller
            if source.plan.is_ingress:
                caller = source.at_a_brokers_address(request, caller)
            producer = caller.producer
            context = {}
            for name in source.context_headers:
                if name in headers:
                    context[name] = headers[name]
            # Only a producer that has logged in can cause the cost of a trace.
            tracer = source.recorder.tracer
            if tracer and (span := tracer.begin(context, source.is_inside, headers.get("user-agent", ""))):
                request.span = span
                conventions.begin_request(span, source.route_of(path_of(request)), facts)
            source.admit(caller, facts)

            if body is None:
                body = self._bodies.take_arrived(request, source.name)
            if body is None:
                body = await self._bodies.read(request, source.name, source.takes_large_bodies)
            if source.webhooks:
                load = await source.webhooks.read(request, body)
                if isinstance(load, Response):
                    return load
            else:
                load = http.decode(headers, body, self._max_batch, request.conflicting)
            if isinstance(load, Batch):
                await _inspect_batch(request, source, producer, load)
            else:
                facts.event = name_of(load.attributes)
                source.inspect(producer, load)

            sink = source.sink
            assert sink
            if request.span:
                sink = _traced(sink, source, request.span, load)
            if source.deduplicator or producer.quota:
                return source.successes[await forward_counted(source, sink, caller, load, context, facts)]
            return source.successes[await forward(source, sink, caller, load, context)]
        except InvalidEvent as error:
            raise _noted(refusal_of_invalid(error), facts, source, load) from None
        except Refusal as refusal:
            _noted(refusal, facts, source, load)
            if authenticator and refusal.reason in _UNAUTHENTICATED:
                request.response_headers += f"WWW-Authenticate: {authenticator.challenge}\r\n"
            raise
        finally:
            self._bodies.release(request)
            if caller and caller.producer.has_limits:
                request.response_headers += caller.producer.limit_headers()
            if source.cors_lines:
                request.response_headers += source.cors_lines

    def _route(self, request: Request) -> Source:
        routes = self.routes
        if routes is None:
            raise Refusal(
                Reason.SOURCE_NOT_READY, "This instance has no configuration yet. Send again later."
            )
        source = routes.match(host_of(request) if routes.by_host else "", path_of(request))
        if source is None:
            raise Refusal(
                Reason.NO_ROUTE, "No source has this address. Check the host, the path and its last slash."
            )
        request.recorder = source.recorder
        request.facts.source = source.name
        return source


def _response_if_no_event(request: Request, source: Source) -> Response | None:
    """Respond to a request that needs no credentials, or refuse its method. Return None for an event."""
    webhooks = source.webhooks
    if webhooks and (response := webhooks.open_response(request)):
        return response
    if source.cors_lines and cors.is_preflight(request):
        return cors.preflight_response(request)
    if request.method == "OPTIONS":
        return validation_response(request, source.plan.rate_limit)
    # As in TriggerMesh, a WebhookSource without a provider makes an event of any other method.
    if request.method in _EVENT_METHODS or (webhooks and not webhooks.provider):
        return None
    raise Refusal(Reason.METHOD_NOT_ALLOWED, "Send events with POST or PUT.")


async def _inspect_batch(request: Request, source: Source, producer: Producer, batch: Batch) -> None:
    """Check every event of a batch, before any of them is sent."""
    request.facts.batch_size = len(batch)
    async for index, event in in_turns(enumerate(batch)):
        source.recorder.batch_member(request.facts, request, index, event.attributes)
        try:
            source.inspect(producer, event)
        except Refusal as refusal:
            raise BatchRefusal(refusal, index, BatchOutcome.NONE_FORWARDED) from None


def _traced(sink: Sink, source: Source, span: Span, load: Event | Batch) -> Sink:
    assert source.plan.sink
    if isinstance(load, Event):
        conventions.link_to_origin(span, load.attributes)
    return TracedSink(sink, source.plan.sink, span, {})


def _noted(refusal: Refusal, facts: RequestFacts, source: Source, load: object) -> Refusal:
    """Note whose request is refused, and which event of a batch is at fault. Return the refusal."""
    if isinstance(refusal, LoginRefusal):
        facts.producer = refusal.producer
    if facts.producer is not None and (producer := source.producers.get(facts.producer)):
        producer.usage.refused += 1
    if isinstance(refusal, BatchRefusal) and isinstance(load, Batch):
        with suppress(InvalidEvent):
            facts.event = name_of(load.as_sent(refusal.index).attributes)
    return refusal
