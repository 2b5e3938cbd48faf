"""Each span is counted once: as exported only if the collector took it."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from prometheus_client import CollectorRegistry

from gateway.telemetry.plain_metrics import PlainCounter
from gateway.telemetry.tracing.export import SpanExport
from gateway.telemetry.tracing.span import Span, new_id
from tests.support.in_process import until
from tests.support.otlp import Collector

BATCH = 4


def rejecting(spans):
    response = ExportTraceServiceResponse(
        partial_success={"rejected_spans": spans, "error_message": "too old"}
    )
    return 200, {"content-type": "application/x-protobuf"}, response.SerializeToString()


class Tracing:
    def __init__(self, collector):
        self.collector = collector
        self._spans = PlainCounter("spans_total", "", ["result"], CollectorRegistry())
        self.export = SpanExport(self._spans)

    def end_spans(self, count):
        for _ in range(count):
            Span(id=new_id(), parent=None, export=self.export.add).end()

    def counts(self):
        return tuple(self._spans.labels(result).value for result in ("exported", "failed"))

    async def counts_at(self, total):
        await until(lambda: sum(self.counts()) >= total, seconds=20)
        return self.counts()


@pytest.fixture
def tracing(started, monkeypatch):
    collector = started(Collector())
    # Only full batches are sent.
    sizes = {"SCHEDULE_DELAY": 600_000, "MAX_EXPORT_BATCH_SIZE": BATCH, "MAX_QUEUE_SIZE": 2 * BATCH}
    for name, value in collector.variables(
        **{f"OTEL_BSP_{name}": size for name, size in sizes.items()}
    ).items():
        monkeypatch.setenv(name, str(value))
    yield (tracing := Tracing(collector))
    tracing.export.close()


@pytest.mark.parametrize(
    ("answer", "exported"),
    [
        pytest.param(200, BATCH, id="all taken"),
        pytest.param((200, {}, b"OK"), BATCH, id="a body that is not OTLP's"),
        pytest.param(rejecting(0), BATCH, id="only a warning"),
        pytest.param(rejecting(-1), BATCH, id="a negative number rejected"),
        pytest.param(rejecting(1), BATCH - 1, id="one rejected"),
        pytest.param(rejecting(BATCH), 0, id="all rejected"),
        pytest.param(rejecting(1000), 0, id="more rejected than were sent"),
        pytest.param((308, {"location": "/elsewhere"}, b""), 0, id="a redirect"),
        pytest.param(400, 0, id="a refusal"),
    ],
)
async def test_spans_are_counted_by_the_collectors_answer(tracing, answer, exported):
    tracing.collector.answer = lambda _: answer
    tracing.end_spans(BATCH)
    assert await tracing.counts_at(BATCH) == (exported, BATCH - exported)
    assert tracing.export.is_failing == (exported == 0)


async def test_spans_that_find_the_queue_full_are_counted_and_its_places_come_back(tracing):
    tracing.collector.gate.clear()
    tracing.end_spans(BATCH)
    await until(lambda: tracing.collector.received)
    tracing.end_spans(2 * BATCH + 3)
    assert await tracing.counts_at(3) == (0, 3)
    tracing.collector.gate.set()
    await tracing.counts_at(3 * BATCH + 3)
    tracing.end_spans(2 * BATCH)
    assert await tracing.counts_at(5 * BATCH + 3) == (5 * BATCH, 3)
    assert len(tracing.collector.spans()) == 5 * BATCH
