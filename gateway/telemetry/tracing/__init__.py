"""OpenTelemetry spans. They are off unless the OTEL_* variables name an OTLP endpoint.

The `Tracer` decides whether a request or a delivery is recorded before any span is made, so that the others
cost next to nothing. A `Span` is a plain record of our own. Its W3C trace context is stored beside the event,
which links the event's deliveries to its ingest. `SpanExport` encodes the ended spans and sends them from a
thread. Only that needs OpenTelemetry's packages, so it is imported only when tracing is on.
"""
