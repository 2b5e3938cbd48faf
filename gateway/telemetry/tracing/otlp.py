"""Writes spans as the messages of OTLP. The SDK's general encoder would double the cost of a trace."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from gateway import __version__
from gateway.telemetry.facts import printable
from gateway.telemetry.tracing.span import Span, SpanKind

NAME = "cloudevents-gateway"

_KINDS = {kind: SpanMessage.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}


def message_of(span: Span) -> SpanMessage:
    message = SpanMessage(
        trace_id=span.id.trace.to_bytes(16),
        span_id=span.id.span.to_bytes(8),
        parent_span_id=span.parent.span.to_bytes(8) if span.parent else b"",
        name=span.name,
        kind=_KINDS[span.kind],
        start_time_unix_nano=span.started,
        end_time_unix_nano=span.ended,
        attributes=list(map(_key_value, span.attributes.items())),
    )
    for link in span.links:
        message.links.add(trace_id=link.trace.to_bytes(16), span_id=link.span.to_bytes(8))
    if span.error:
        message.status.code = Status.STATUS_CODE_ERROR
        message.status.message = printable(span.error)
    return message


def request_with(spans: Iterable[SpanMessage], resource: Mapping[str, object]) -> bytes:
    """Return the body of a request to a collector."""
    request = ExportTraceServiceRequest()
    of_resource = request.resource_spans.add()
    of_resource.resource.attributes.extend(_key_value((name, str(value))) for name, value in resource.items())
    of_resource.scope_spans.add(scope={"name": NAME, "version": __version__}, spans=spans)
    return bytes(request.SerializeToString())


@lru_cache(maxsize=1024)
def _key_value(attribute: tuple[str, str | int]) -> KeyValue:
    """Encode an attribute. Most are the same in span after span, so the results are cached."""
    name, value = attribute
    if isinstance(value, int):
        return KeyValue(key=name, value=AnyValue(int_value=value))
    return KeyValue(key=name, value=AnyValue(string_value=printable(value)))
