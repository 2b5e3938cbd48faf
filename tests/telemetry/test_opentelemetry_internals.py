"""Notices a change in the private parts of OpenTelemetry that gateway/telemetry/tracing/export.py relies on.

When a digest differs, compare that part in the two versions, and check it against export.py. Then run
tests/telemetry, and put the new digest here.
"""

import pytest

from tests.support.library_source import digest_of

REVIEWED = {
    "opentelemetry.exporter.otlp.common.http:_OTLPHTTPClient._submit": "eb106535e68d",
    "opentelemetry.exporter.otlp.common.http:_OTLPHTTPClient.export": "2fb4a4d8e7e1",
    "opentelemetry.exporter.otlp.proto.http.trace_exporter:OTLPSpanExporter.export": "0ac043a74b3c",
    "opentelemetry.sdk.trace.export:BatchSpanProcessor._default_max_queue_size": "589f8f412991",
    "opentelemetry.sdk.trace.export:BatchSpanProcessor.on_end": "ff8982d31b18",
}


@pytest.mark.parametrize("part", REVIEWED)
def test_a_part_of_opentelemetry_is_as_it_was_when_reviewed(part):
    assert digest_of(part) == REVIEWED[part], __doc__
