# GitHub, Stripe and Alertmanager, routed on what their events say. docs/guides/route-on-content.md explains it.
#
#   gateway display --port 8888
#   gateway serve -f examples/routing.yaml --data-dir data
#   gateway send --to http://127.0.0.1:8080/stripe --provider stripe --secret whsec_only-for-this-example -t payment_intent.succeeded -f data.object.amount=74900 -f data.object.currency=eur
apiVersion: sources.triggermesh.io/v1alpha1
kind: WebhookSource
metadata: {name: github}
spec:
  path: /github
  provider: github
  credentials:
    signatures:
    - {name: github, secret: {valueFromSecret: {name: senders, key: github}}}
  sink: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: WebhookSource
metadata: {name: stripe}
spec:
  path: /stripe
  provider: stripe
  credentials:
    signatures:
    - {name: stripe, secret: {valueFromSecret: {name: senders, key: stripe}}}
  sink: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: WebhookSource
metadata: {name: alerts}
spec:
  path: /alerts
  eventType: io.prometheus.alert
  # Alertmanager sends a group of alerts at once. Each becomes an event.
  split: {json: /alerts}
  attributes:
    type: {json: /status, prefix: io.prometheus.alert.}
    subject: {json: /labels/alertname}
  credentials:
    bearerTokens:
    - {name: alertmanager, token: {valueFromSecret: {name: senders, key: alertmanager}}}
  sink: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}}
---
apiVersion: v1
kind: Secret
metadata: {name: senders}
stringData:
  github: only-for-this-example
  stripe: whsec_only-for-this-example
  alertmanager: a-token-only-for-this-example
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: default}
---
# Payments over 500 euros. Stripe counts in cents.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: finance}
spec:
  broker: default
  filters:
  - exact: {type: com.stripe.payment_intent.succeeded}
  - data: {path: /data/object/currency, equals: eur}
  - data: {path: /data/object/amount, gt: 50000}
  subscriber: {uri: "http://127.0.0.1:8888/finance"}
---
# Only critical alerts.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: pager}
spec:
  broker: default
  filters:
  - exact: {type: io.prometheus.alert.firing}
  - data: {path: /labels/severity, equals: critical}
  subscriber: {uri: "http://127.0.0.1:8888/pager"}
---
# Each push to main is posted to the chat channel.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: chat}
spec:
  broker: default
  filters:
  - exact: {type: com.github.push, subject: refs/heads/main}
  subscriber: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: EventTransform, name: chat-post}}
---
apiVersion: eventing.knative.dev/v1alpha1
kind: EventTransform
metadata: {name: chat-post}
spec:
  jsonata:
    expression: |
      {"text": data.pusher.name & " pushed to " & data.repository.full_name & ": " & data.head_commit.message}
  # Put your channel's incoming webhook here.
  sink: {uri: "http://127.0.0.1:8888/chat"}
---
# Analytics gets every payment, but not the e-mail address.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: analytics}
spec:
  broker: default
  filters:
  - exact: {type: com.stripe.payment_intent.succeeded}
  subscriber: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: EventTransform, name: anonymous}}
---
apiVersion: eventing.knative.dev/v1alpha1
kind: EventTransform
metadata: {name: anonymous}
spec:
  jsonata:
    # It names what may pass, so a field that Stripe adds later stays out too.
    expression: |
      $merge([$, {"data": {"amount": data.data.object.amount, "currency": data.data.object.currency}}])
  sink: {uri: "http://127.0.0.1:8888/analytics"}
