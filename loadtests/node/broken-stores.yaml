# Two Brokers whose stores do not work, each behind a source.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: unwritable
  annotations: {eventing.knative.dev/broker.class: Embedded}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: down
  annotations: {eventing.knative.dev/broker.class: Redis}
spec:
  config: {apiVersion: v1, kind: ConfigMap, name: down}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: down}
data: {redis.address: "peer:6379"}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: unwritable}
spec:
  path: /unwritable
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: unwritable}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: down}
spec:
  path: /down
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: down}
