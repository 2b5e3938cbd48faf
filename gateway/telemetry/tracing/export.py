"""Sends ended spans to an OTLP collector. The SDK's thread does that, from a bounded queue."""

import asyncio
import logging
import re
import threading
from collections.abc import Sequence
from typing import cast

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import SpanContext, TraceFlags

from gateway import __version__
from gateway.telemetry.plain_metrics import PlainCounter
from gateway.telemetry.tracing import otlp
from gateway.telemetry.tracing.span import Span

_SAMPLED = SpanContext(1, 1, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))
_CLOSE_SECONDS = 0.5
_GATHER_SECONDS = 0.1
_MOST_GATHERED = 64
_QUERY = re.compile(r"\?\S+")


def _hide_queries(record: logging.LogRecord) -> bool:
    """The exporter's errors quote the collector's URL, whose query may hold a key."""
    record.msg, record.args = _QUERY.sub("?***", record.getMessage()), ()
    return True


class _Encoded(ReadableSpan):
    """A span's message, in the form that the SDK's queue takes."""

    def __init__(self, message: SpanMessage) -> None:
        super().__init__("", _SAMPLED, resource=Resource.get_empty())
        self.message = message


class _CountingExporter(SpanExporter):
    """Posts encoded spans, and counts the results. Only the SDK's thread changes those counts."""

    def __init__(self, spans: PlainCounter) -> None:
        self.is_failing = False
        logging.getLogger(OTLPSpanExporter.__module__).addFilter(_hide_queries)
        # The exporter's client has the headers, certificates, compression and retries that the variables ask
        # for. It is private, so pyproject.toml pins one series of the SDK.
        self._post = OTLPSpanExporter()._client.export
        ours = Resource.create({"service.name": otlp.NAME, "service.version": __version__})
        self._resource = ours.merge(OTELResourceDetector().detect()).attributes
        self._exported = spans.labels("exported")
        self._failed = spans.labels("failed")

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        messages = [each.message for each in cast(Sequence[_Encoded], spans)]
        self.is_failing = not self._post(otlp.request_with(messages, self._resource)).success
        (self._failed if self.is_failing else self._exported).value += len(spans)
        return SpanExportResult.FAILURE if self.is_failing else SpanExportResult.SUCCESS


class SpanExport:
    """Raises ValueError if an OTEL_* variable that the SDK reads is wrong."""

    def __init__(self, spans: PlainCounter) -> None:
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
                # It refers to the request, which refers to the span.
                span.complete = None
            self._processor.on_end(_Encoded(otlp.message_of(span)))

    def close(self) -> None:
        """Send the spans that are left. The SDK would wait half a minute for a collector that is down."""
        self._pass_on()
        if not self.is_failing:
            closing = threading.Thread(target=self._processor.shutdown, daemon=True)
            closing.start()
            closing.join(_CLOSE_SECONDS)
