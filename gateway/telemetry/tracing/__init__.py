"""OpenTelemetry spans. They are off unless `settings` finds an OTLP endpoint in the OTEL_* variables.

The `tracer` decides whether a request or a delivery is recorded, before any span is made, so that the others
cost next to nothing. A recorded one gets a `span`, with the attribute names in `conventions`. `headers` reads
and writes the W3C trace context, which is stored beside an event, and so links its deliveries to its ingest.
`otlp` encodes the ended spans, and `export` sends them from a thread. Only those two need the extra `otel`.
"""
