"""An OTLP receiver, which decodes the spans with the protocol's own classes."""

from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage

from tests.support.sink import RecordingSink
from tests.support.waiting import eventually


@dataclass
class Span:
    service: str
    trace: str
    id: str
    parent: str
    name: str
    kind: str
    attributes: dict
    links: list
    has_failed: bool
    started: int
    ended: int


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector(RecordingSink):
    def reset(self):
        super().reset()
        self.answer = lambda _: 200

    def variables(self, **more):
        """What makes a gateway send its spans here without delay."""
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "20", **more}

    def spans(self):
        return [
            Span(
                service=_plain(batch.resource.attributes)["service.name"],
                trace=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                name=span.name,
                kind=SpanMessage.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                attributes=_plain(span.attributes),
                links=[link.trace_id.hex() for link in span.links],
                has_failed=span.status.code == span.status.STATUS_CODE_ERROR,
                started=span.start_time_unix_nano,
                ended=span.end_time_unix_nano,
            )
            for request in self.at("/v1/traces")
            for batch in ExportTraceServiceRequest.FromString(request.body).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    def trace(self, trace_id, count):
        """The spans of one trace in the order of their starts, once there are this many."""

        def found():
            spans = [span for span in self.spans() if span.trace == trace_id]
            return len(spans) >= count and sorted(spans, key=lambda span: span.started)

        return eventually(found)


def outline(spans, parent=""):
    """The spans as nested lists, where a ! marks a failure."""
    return [
        [f"{span.service}: {span.kind} {span.name}{' !' * span.has_failed}", *outline(spans, span.id)]
        for span in spans
        if span.parent == parent
    ]
