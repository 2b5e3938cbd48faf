"""Sends ended spans to an OTLP collector. The SDK's thread does that, from a bounded queue."""

import asyncio
import logging
import re
import threading
from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from gateway import __version__
from gateway.telemetry.facts import printable
from gateway.telemetry.plain_metrics import PlainCounter
from gateway.telemetry.tracing.headers import SpanId
from gateway.telemetry.tracing.span import Span

_NAME = "cloudevents-gateway"
_SCOPE = InstrumentationScope(_NAME, __version__)
_UNSET = Status()
_CLOSE_SECONDS = 0.5
_GATHER_SECONDS = 0.1
_MOST_GATHERED = 64
_QUERY = re.compile(r"\?\S+")


def _hide_queries(record: logging.LogRecord) -> bool:
    """The exporter's errors quote the collector's URL, whose query may hold a key."""
    record.msg, record.args = _QUERY.sub("?***", record.getMessage()), ()
    return True


class _OnlyResource(Resource):
    """The SDK hashes the resource of every span, and would write it as JSON each time."""

    __hash__ = object.__hash__


class _CountingExporter(SpanExporter):
    """The OTLP exporter, with a count of its results. Only the SDK's thread changes those counts."""

    def __init__(self, spans: PlainCounter) -> None:
        self.is_failing = False
        logging.getLogger(OTLPSpanExporter.__module__).addFilter(_hide_queries)
        self._otlp = OTLPSpanExporter()
        self._exported = spans.labels("exported")
        self._failed = spans.labels("failed")

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._otlp.export(spans)
        self.is_failing = result is not SpanExportResult.SUCCESS
        (self._failed if self.is_failing else self._exported).value += len(spans)
        return result


class SpanExport:
    """Raises ValueError if an OTEL_* variable that the SDK reads is wrong."""

    def __init__(self, spans: PlainCounter) -> None:
        ours = Resource.create({"service.name": _NAME, "service.version": __version__})
        self._resource = _OnlyResource(ours.merge(OTELResourceDetector().detect()).attributes)
        self._exporter = _CountingExporter(spans)
        self._processor = BatchSpanProcessor(self._exporter)
        self._gathered: list[Span] = []

    @property
    def is_failing(self) -> bool:
        """Whether the collector did not take the latest spans."""
        return self._exporter.is_failing

    def add(self, span: Span) -> None:
        """Take an ended span.

        Code that runs for only one request in a hundred is slow, since it has left the processor's cache each
        time. So spans are gathered for a moment, and then converted in a row.
        """
        if not self._gathered:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._pass_on)
        self._gathered.append(span)
        if len(self._gathered) == _MOST_GATHERED:
            self._pass_on()

    def _pass_on(self) -> None:
        spans, self._gathered = self._gathered, []
        for span in spans:
            if span.complete:
                span.complete(span)
            self._give_to_sdk(span)

    def _give_to_sdk(self, span: Span) -> None:
        self._processor.on_end(
            ReadableSpan(
                name=span.name,
                context=_context(span.id),
                parent=span.parent and _context(span.parent),
                resource=self._resource,
                attributes=span.attributes,
                links=[Link(_context(each)) for each in span.links],
                kind=SpanKind[span.kind.name],
                status=Status(StatusCode.ERROR, printable(span.error)) if span.error else _UNSET,
                start_time=span.started,
                end_time=span.ended,
                instrumentation_scope=_SCOPE,
            )
        )

    def close(self) -> None:
        """Send the spans that are left. The SDK would wait half a minute for a collector that is down."""
        self._pass_on()
        if not self.is_failing:
            closing = threading.Thread(target=self._processor.shutdown, daemon=True)
            closing.start()
            closing.join(_CLOSE_SECONDS)


def _context(span: SpanId) -> SpanContext:
    return SpanContext(span.trace, span.span, is_remote=False, trace_flags=TraceFlags(span.is_sampled))
