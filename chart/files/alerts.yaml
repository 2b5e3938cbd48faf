groups:
- name: cloudevents-gateway
  rules:
  - alert: GatewayPlanStale
    expr: gateway_plan_stale{RELEASE} == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod }} runs an old Plan, so revoked passwords may still work. Its log says why."
  - alert: GatewayControllerBehind
    expr: gateway_controller_behind{RELEASE} == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod }} cannot watch the cluster or publish the Plan. Its log says why."
  - alert: GatewayNoLeader
    expr: absent(gateway_controller_leader{RELEASE} == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No controller leads, so changes to resources and Secrets have no effect.
  - alert: GatewayCertificateStale
    expr: gateway_certificate_stale{RELEASE} == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod }} cannot load its new certificate, and still serves the last one."
  - alert: GatewaySourceFailing
    expr: >-
      sum by (source) (rate(gateway_requests_total{RELEASE, status=~"5.."}[5m]))
      / sum by (source) (rate(gateway_requests_total{RELEASE}[5m])) > 0.05
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "Over 5% of the requests to {{ $labels.source }} fail. gateway_refusals_total has the reasons."
