# One source that sends straight to the subscriber, and one that sends through an embedded Broker.
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: direct}
spec:
  path: /direct
  credentials:
    basicAuths:
    - {username: shop, password: {valueFromSecret: {name: shop, key: password}}}
  sink:
    ref: {apiVersion: v1, kind: Service, name: peer}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: brokered}
spec:
  path: /brokered
  stampIdentity: true
  credentials:
    basicAuths:
    - {username: shop, password: {valueFromSecret: {name: shop, key: password}}}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: everything}
spec:
  broker: default
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: peer}
---
# Last, so that it never accepts an event before its Trigger exists.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: default
  annotations: {eventing.knative.dev/broker.class: Embedded}
