"""Sends ended spans to an OTLP collector. The SDK's thread does that, from a bounded queue."""

import asyncio
import logging
import re
import threading
from collections.abc import Sequence
from typing import Any, cast

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import SpanContext, TraceFlags

from gateway import __version__
from gateway.telemetry.logs import log
from gateway.telemetry.plain_metrics import PlainCounter
from gateway.telemetry.tracing import otlp
from gateway.telemetry.tracing.span import Span

_SAMPLED = SpanContext(1, 1, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))
_CLOSE_SECONDS = 0.5
_GATHER_SECONDS = 0.1
_MOST_GATHERED = 64
_QUERY = re.compile(r"\?\S+")


def _hide_queries(record: logging.LogRecord) -> bool:
    """Hide queries in a log record. The exporter's errors quote the collector's, which may hold a key."""
    record.msg, record.args = _QUERY.sub("?***", record.getMessage()), ()
    return True


class _Encoded(ReadableSpan):
    """A span's message, in the form that the SDK's queue takes."""

    def __init__(self, message: SpanMessage) -> None:
        super().__init__("", _SAMPLED, resource=Resource.get_empty())
        self.message = message


class _Collector:
    """Posts spans with the exporter's client, and reads the response, which that client does not.

    The client has the headers, certificates, compression and retries that the variables ask for. It is
    private, so pyproject.toml pins one series of the exporter, which in turn pins the SDK.
    """

    def __init__(self) -> None:
        logging.getLogger(OTLPSpanExporter.__module__).addFilter(_hide_queries)
        exporter: Any = OTLPSpanExporter()
        self._client = exporter._client
        self._submit = self._client._submit
        self._client._submit = self._submit_and_keep_the_response
        self._response: Any = None
        self._problem: str | None = None
        ours = Resource.create({"service.name": otlp.NAME, "service.version": __version__})
        self._resource = ours.merge(OTELResourceDetector().detect()).attributes

    def post(self, spans: Sequence[SpanMessage]) -> int:
        """Send the spans, and return how many of them the collector took."""
        result = self._client.export(otlp.request_with(spans, self._resource))
        if not result.success:
            return 0  # The client has logged why.
        if result.status_code >= 300:
            self._report(f"it answered {result.status_code}, and redirects are not followed")
            return 0
        rejected = min(_rejected_in(self._response.content()), len(spans))
        # The collector's own message is left out, since it may quote a header.
        self._report("it reported them as rejected; see its log" if rejected else None)
        return len(spans) - rejected

    def _submit_and_keep_the_response(self, data: bytes, timeout: float) -> Any:
        self._response = self._submit(data, timeout)
        return self._response

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.error("the collector does not take spans", problem=problem)
        self._problem = problem


def _rejected_in(body: bytes) -> int:
    """Return how many spans a 2xx response rejects. A body that is not OTLP's, such as `OK`, rejects none."""
    try:
        return max(int(ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans), 0)
    except DecodeError:
        return 0


class _CountingExporter(SpanExporter):
    """Counts each span once, as exported or as failed.

    The SDK's queue drops spans without counting them, so this keeps track of its places and never lets it
    overflow. The event loop reserves places, and the SDK's thread frees them.
    """

    def __init__(self, spans: PlainCounter, queue_size: int) -> None:
        self.is_failing = False
        self._collector = _Collector()
        self._exported = spans.labels("exported")
        self._failed = spans.labels("failed")
        self._free_places = queue_size
        self._is_overflowing = False
        self._counting = threading.Lock()

    def reserve_a_place(self) -> bool:
        """Return whether the queue has room for one more span. If not, count that span as failed."""
        with self._counting:
            if self._free_places:
                self._free_places -= 1
                return True
            self._failed.value += 1
            was_overflowing, self._is_overflowing = self._is_overflowing, True
        if not was_overflowing:
            log.warning("spans are dropped, because too many wait for the collector")
        return False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with self._counting:
            self._free_places += len(spans)
            self._is_overflowing = False
        taken = 0
        try:
            taken = self._collector.post([each.message for each in cast(Sequence[_Encoded], spans)])
        finally:
            self.is_failing = not taken
            with self._counting:
                self._exported.value += taken
                self._failed.value += len(spans) - taken
        return SpanExportResult.FAILURE if self.is_failing else SpanExportResult.SUCCESS


class SpanExport:
    """Encodes ended spans, and queues them for the SDK's thread.

    Creating one raises ValueError if an OTEL_* variable that the SDK reads is wrong.
    """

    def __init__(self, spans: PlainCounter) -> None:
        queue_size = BatchSpanProcessor._default_max_queue_size()  # type: ignore[no-untyped-call]
        self._exporter = _CountingExporter(spans, queue_size)
        self._processor = BatchSpanProcessor(self._exporter, queue_size)
        self._gathered: list[Span] = []

    @property
    def is_failing(self) -> bool:
        """Whether the collector took none of the latest spans."""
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
            if self._exporter.reserve_a_place():
                self._processor.on_end(_Encoded(otlp.message_of(span)))

    def close(self) -> None:
        """Send the spans that are left. The SDK would wait half a minute for a collector that is down."""
        self._pass_on()
        if not self.is_failing:
            closing = threading.Thread(target=self._processor.shutdown, daemon=True)
            closing.start()
            closing.join(_CLOSE_SECONDS)
