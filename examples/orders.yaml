# One producer, a limit, and a sink at a URL. Run each of these in a terminal of its own:
#
#   gateway display --port 8888
#   gateway serve -f examples/orders.yaml
#   gateway send --to http://127.0.0.1:8080/orders -u shop:change-me -t order.created -f order.id=42
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata:
  name: orders
spec:
  path: /orders
  credentials:
    basicAuths:
    - username: shop
      password:
        valueFromSecret: {name: shop, key: password}
  rateLimiter:
    requestsPerSecond: 1000
  sink:
    uri: http://127.0.0.1:8888
---
apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  password: change-me
