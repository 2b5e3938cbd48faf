# A durable 202 from one process: source -> embedded broker -> trigger. Stop the display, send, and start
# it again: the event still arrives.
#
#   gateway display --port 8888
#   gateway serve -f examples/broker.yaml --data-dir data
#   gateway send --to http://127.0.0.1:8080/orders -u shop:change-me -t order.created -f order.id=42
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: orders}
spec:
  path: /orders
  credentials:
    basicAuths:
    - {username: shop, password: {valueFromSecret: {name: shop, key: password}}}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {password: change-me}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: default}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: orders}
spec:
  broker: default
  filters:
  - prefix: {type: order.}
  subscriber:
    uri: http://127.0.0.1:8888
