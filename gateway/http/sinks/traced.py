"""Wraps a sink for one recorded trace, so that each send is a span and the sink gets that span's context."""

from collections.abc import Iterable, Mapping

from gateway.errors import Refusal
from gateway.events.event import Event
from gateway.http.sinks.errors import NoResponse
from gateway.http.sinks.sink import BatchResult, Room, Sink, SinkResponse
from gateway.plan.model import Endpoint
from gateway.telemetry.facts import name_in, name_of
from gateway.telemetry.tracing import conventions
from gateway.telemetry.tracing.span import Attributes, Span, SpanKind


class TracedSink:
    """A sink whose sends are children of `parent`. Each of those spans gets the `attributes`."""

    def __init__(self, sink: Sink, endpoint: Endpoint, parent: Span, attributes: Attributes) -> None:
        self.was_used = False
        self._sink = sink
        self._endpoint = endpoint
        self._parent = parent
        self._attributes = attributes

    async def send(self, event: Event, context: Mapping[str, str]) -> int:
        # The conventions name the event on a broker's span. For an HTTP request, the parent's name will do.
        with self._span(
            conventions.of_event(name_of(event.attributes)) if self._endpoint.broker else {}
        ) as span:
            status = await self._sink.send(event, span.carried_in(context))
            _note_status(span, status)
        return status

    async def send_batch(self, events: Iterable[Event], context: Mapping[str, str]) -> BatchResult:
        """Send the batch in one span, however many requests it takes."""
        with self._span({}) as span:
            result = await self._sink.send_batch(events, span.carried_in(context))
            span.attributes["messaging.batch.message_count"] = result.taken
            if result.refusal:
                _note_refusal(span, result.refusal)
        return result

    async def exchange(
        self, headers: dict[str, str], body: bytes, timeout: float | None, keep: int, room: Room, /
    ) -> SinkResponse:
        with self._span(conventions.of_event(name_in(headers))) as span:
            response = await self._sink.exchange(span.carried_in(headers), body, timeout, keep, room)
            _note_status(span, response.status)
        return response

    def _span(self, attributes: Attributes) -> "_Sending":
        self.was_used = True
        return _Sending(
            conventions.begin_sending(self._parent, self._endpoint, self._attributes | attributes)
        )


class _Sending:
    """Ends a span when its block does, with the failure if there was one."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def __enter__(self) -> Span:
        return self._span

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        span = self._span
        if isinstance(error, Refusal):
            _note_refusal(span, error)
        elif isinstance(error, NoResponse):
            span.fail(error.reason.value, str(error))
        elif error:
            span.fail(type(error).__name__, "it was cut off")
        span.end()


def _note_status(span: Span, status: int) -> None:
    if span.kind is SpanKind.CLIENT:
        span.attributes["http.response.status_code"] = status
    if status >= 300:
        span.fail(str(status), f"the answer was {status}")


def _note_refusal(span: Span, refusal: Refusal) -> None:
    if refusal.sink_status:
        _note_status(span, refusal.sink_status)
    else:
        span.fail(refusal.reason.value, refusal.cause or refusal.detail)
