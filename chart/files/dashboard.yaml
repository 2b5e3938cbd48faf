# A Grafana dashboard. The chart turns it into JSON.
title: CloudEvents gateway
uid: cloudevents-gateway
schemaVersion: 39
refresh: 30s
time: {from: now-1h, to: now}
templating:
  list:
  - {name: datasource, type: datasource, query: prometheus}
  - name: job
    type: query
    datasource: &prometheus {type: prometheus, uid: $datasource}
    query: label_values(gateway_build_info, job)
    refresh: 2
panels:
- title: Events accepted a second
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 0, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: sum by (source) (rate(gateway_events_total{job=~"$job"}[$__rate_interval]))
    legendFormat: "{{source}}"
- title: Refusals a second
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 0, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: sum by (source, reason) (rate(gateway_refusals_total{job=~"$job"}[$__rate_interval]))
    legendFormat: "{{source}} {{reason}}"
- title: Answers a second
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 8, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: sum by (status) (rate(gateway_requests_total{job=~"$job"}[$__rate_interval]))
    legendFormat: "{{status}}"
- title: Latency, p99
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 8, w: 12, h: 8}
  fieldConfig: {defaults: {unit: s}}
  targets:
  - refId: A
    expr: histogram_quantile(0.99, sum by (le) (rate(gateway_request_duration_seconds_bucket{job=~"$job"}[$__rate_interval])))
    legendFormat: "in total"
  - refId: B
    expr: histogram_quantile(0.99, sum by (le, source) (rate(gateway_sink_duration_seconds_bucket{job=~"$job"}[$__rate_interval])))
    legendFormat: "sink of {{source}}"
- title: CPU, of one core
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 16, w: 12, h: 8}
  fieldConfig: {defaults: {unit: percentunit}}
  targets:
  - refId: A
    expr: rate(process_cpu_seconds_total{job=~"$job"}[$__rate_interval])
    legendFormat: "{{pod}}"
- title: Memory
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 16, w: 12, h: 8}
  fieldConfig: {defaults: {unit: bytes}}
  targets:
  - refId: A
    expr: process_resident_memory_bytes{job=~"$job"}
    legendFormat: "{{pod}}"
  - refId: B
    expr: gateway_body_bytes{job=~"$job"}
    legendFormat: "bodies in {{pod}}"
- title: Connections
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 24, w: 12, h: 8}
  fieldConfig: {defaults: {unit: short}}
  targets:
  - refId: A
    expr: gateway_connections{job=~"$job"}
    legendFormat: "{{pod}}"
- title: Resources
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 24, w: 12, h: 8}
  fieldConfig: {defaults: {unit: short}}
  targets:
  - refId: A
    expr: max by (kind, ready) (gateway_controller_resources{job=~"$job"})
    legendFormat: "{{kind}} ready={{ready}}"
- title: Control plane
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 32, w: 12, h: 8}
  fieldConfig: {defaults: {unit: short}}
  targets:
  - refId: A
    expr: sum(gateway_controller_leader{job=~"$job"})
    legendFormat: "leaders"
  - refId: B
    expr: sum(gateway_plan_stale{job=~"$job"})
    legendFormat: "pods with a stale Plan"
- title: Size of the Plan
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 32, w: 12, h: 8}
  fieldConfig: {defaults: {unit: bytes}}
  targets:
  - refId: A
    expr: max by (plan) (gateway_controller_plan_bytes{job=~"$job"})
    legendFormat: "{{plan}}"
- title: Backlog
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 40, w: 12, h: 8}
  fieldConfig: {defaults: {unit: short}}
  targets:
  - refId: A
    expr: max by (trigger) (gateway_trigger_backlog_events{job=~"$job"})
    legendFormat: "{{trigger}}"
  - refId: B
    expr: max by (trigger) (gateway_trigger_parked_events{job=~"$job"})
    legendFormat: "{{trigger}} parked"
- title: Events finished a second
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 40, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: sum by (trigger, outcome) (rate(gateway_trigger_events_total{job=~"$job"}[$__rate_interval]))
    legendFormat: "{{trigger}} {{outcome}}"
- title: Events a second, by producer
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 48, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: topk(20, sum by (source, producer) (rate(gateway_producer_events_total{job=~"$job"}[$__rate_interval])))
    legendFormat: "{{source}} {{producer}}"
- title: Time since each credential was used
  description: On any replica. A credential that no running pod has seen in use is not shown.
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 48, w: 12, h: 8}
  fieldConfig: {defaults: {unit: s}}
  targets:
  - refId: A
    expr: time() - max by (source, producer, entry) (gateway_credential_last_used_timestamp_seconds{job=~"$job"} > 0)
    legendFormat: "{{source}} {{producer}} {{entry}}"
- title: Spans a second
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 0, "y": 56, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: sum by (result) (rate(gateway_spans_total{job=~"$job"}[$__rate_interval]))
    legendFormat: "{{result}}"
  - refId: B
    expr: sum(rate(gateway_traces_over_limit_total{job=~"$job"}[$__rate_interval]))
    legendFormat: "not traced, over the limit"
- title: Lines dropped from the access log
  type: timeseries
  datasource: *prometheus
  gridPos: {x: 12, "y": 56, w: 12, h: 8}
  fieldConfig: {defaults: {unit: ops}}
  targets:
  - refId: A
    expr: rate(gateway_access_log_dropped_lines_total{job=~"$job"}[$__rate_interval])
    legendFormat: "{{pod}}"
