# GitHub's webhooks, through a broker, to a subscriber that wants only those about issues.
#
#   gateway display --port 8888
#   gateway serve -f examples/webhooks.yaml --data-dir data
#   gateway send --to http://127.0.0.1:8080/github --provider github --secret only-for-this-example
apiVersion: sources.triggermesh.io/v1alpha1
kind: WebhookSource
metadata: {name: github}
spec:
  path: /github
  provider: github
  credentials:
    signatures:
    - {name: github, secret: {valueFromSecret: {name: github, key: secret}}}
  sink: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}}
---
apiVersion: v1
kind: Secret
metadata: {name: github}
stringData: {secret: only-for-this-example}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: default}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: issues}
spec:
  broker: default
  filters:
  - prefix: {type: com.github.issues.}
  subscriber: {uri: "http://127.0.0.1:8888"}
