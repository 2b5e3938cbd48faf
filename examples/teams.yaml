# Two teams on one gateway, kept apart by the address template. Their sinks are Services, as in a cluster.
#
#   gateway display --port 8888
#   gateway serve -f examples/teams.yaml --address-template 'http://127.0.0.1:8080/{namespace}/{name}' --resolve Service/receiver=http://127.0.0.1:8888
#   gateway send --to http://127.0.0.1:8080/billing/invoices -u erp:change-me -t invoice.sent
#   gateway send --to http://127.0.0.1:8080/platform/builds -u ci:change-me -t build.finished
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: invoices, namespace: billing}
spec:
  credentials:
    basicAuths:
    - {username: erp, password: {valueFromSecret: {name: erp, key: password}}}
  ceOverrides:
    extensions: {team: billing}
  sink:
    ref: {apiVersion: v1, kind: Service, name: receiver}
---
apiVersion: v1
kind: Secret
metadata: {name: erp, namespace: billing}
stringData:
  # From `gateway hash-password`.
  password: $2b$10$1iSCoyHLjSSTrQGMTBXW8.hNbCcdSnRhzFrW.oM7epsiIbNMDEOEG
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: builds, namespace: platform}
spec:
  credentials:
    basicAuths:
    - {username: ci, password: {valueFromSecret: {name: ci, key: password}}}
  rateLimiter: {requestsPerSecond: 10, burst: 100}
  sink:
    ref: {apiVersion: v1, kind: Service, name: receiver}
---
apiVersion: v1
kind: Secret
metadata: {name: ci, namespace: platform}
stringData: {password: change-me}
