plan secret:
  format: 1
  plan:
    brokers:
    - capacity: {max_bytes: 1073741824, retention: 86400}
      name: broker/default/default
      store: {type: sqlite}
      triggers:
      - delivery: {outlasts_outages: true}
        filters:
        - exact: {type: com.stripe.payment_intent.succeeded}
        - {data: '{"path": "/data/object/currency", "equals": "eur"}'}
        - {data: '{"path": "/data/object/amount", "gt": 50000}'}
        group: finance
        name: default/finance
        ready: true
        reply: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
        start: {}
        subscriber: {url: 'http://127.0.0.1:8888/finance'}
      - delivery: {outlasts_outages: true}
        filters:
        - exact: {type: io.prometheus.alert.firing}
        - {data: '{"path": "/labels/severity", "equals": "critical"}'}
        group: pager
        name: default/pager
        ready: true
        reply: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
        start: {}
        subscriber: {url: 'http://127.0.0.1:8888/pager'}
      - delivery: {outlasts_outages: true}
        filters:
        - exact: {subject: refs/heads/main, type: com.github.push}
        group: chat
        name: default/chat
        ready: true
        reply: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
        start: {}
        subscriber:
          transforms:
          - {expression: '{"text": data.pusher.name & " pushed to " & data.repository.full_name & ": " & data.head_commit.message}

              ', name: default/chat-post}
          url: http://127.0.0.1:8888/chat
      - delivery: {outlasts_outages: true}
        filters:
        - exact: {type: com.stripe.payment_intent.succeeded}
        group: analytics
        name: default/analytics
        ready: true
        reply: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
        start: {}
        subscriber:
          transforms:
          - {expression: '$merge([$, {"data": {"amount": data.data.object.amount, "currency": data.data.object.currency}}])

              ', name: default/anonymous}
          url: http://127.0.0.1:8888/analytics
    password_key: a2V5
    sources:
    - access: null
      is_ingress: true
      name: broker/default/default
      public: false
      routes:
      - {path: /default/default}
      sink: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
      url: http://127.0.0.1:8081/default/default
    - access:
        signers:
        - key: b25seS1mb3ItdGhpcy1leGFtcGxl
          name: github
          schemes:
          - {header: x-hub-signature-256, prefix: sha256=}
          tolerance: 300.0
      name: webhooksource/default/github
      routes:
      - {path: /default/github}
      sink: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
      success_status: 200
      url: https://events.example.com/default/github
      webhook: {default_source: default.github, default_type: com.github.unknown, provider: github}
    - access:
        signers:
        - key: d2hzZWNfb25seS1mb3ItdGhpcy1leGFtcGxl
          name: stripe
          schemes:
          - {before_body: '{timestamp}.', header: stripe-signature, prefix: v1=, timestamp_header: stripe-signature,
            timestamp_prefix: t=}
          tolerance: 300.0
      name: webhooksource/default/stripe
      routes:
      - {path: /default/stripe}
      sink: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
      success_status: 200
      url: https://events.example.com/default/stripe
      webhook: {default_source: default.stripe, default_type: com.stripe.unknown, provider: stripe}
    - access:
        tokens:
        - {name: alertmanager, verifier: 'hmac:9a2c123e8637b208329253a00bdd4039'}
      name: webhooksource/default/alerts
      routes:
      - {path: /default/alerts}
      sink: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
      success_status: 204
      url: https://events.example.com/default/alerts
      webhook:
        attributes:
          subject: {is_in_element: true, place: /labels/alertname}
          type: {is_in_element: true, place: /status, prefix: io.prometheus.alert.}
        default_source: default.alerts
        default_type: io.prometheus.alert
        split: /alerts
statuses:
  Broker default/default:
    address: {url: 'http://127.0.0.1:8081/default/default'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: StoreReady}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
  EventTransform default/anonymous:
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: TransformationReady}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: EventPoliciesReady}
    observedGeneration: 1
    sinkUri: http://127.0.0.1:8888/analytics
  EventTransform default/chat-post:
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: TransformationReady}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: EventPoliciesReady}
    observedGeneration: 1
    sinkUri: http://127.0.0.1:8888/chat
  Trigger default/analytics:
    annotations: {cloudevents-gateway/served: 'true'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: BrokerReady}
    - {lastTransitionTime: now, status: 'True', type: SubscriberResolved}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
    subscriberUri: eventtransform://default/anonymous?sink=http://127.0.0.1:8888/analytics
  Trigger default/chat:
    annotations: {cloudevents-gateway/served: 'true'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: BrokerReady}
    - {lastTransitionTime: now, status: 'True', type: SubscriberResolved}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
    subscriberUri: eventtransform://default/chat-post?sink=http://127.0.0.1:8888/chat
  Trigger default/finance:
    annotations: {cloudevents-gateway/served: 'true'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: BrokerReady}
    - {lastTransitionTime: now, status: 'True', type: SubscriberResolved}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
    subscriberUri: http://127.0.0.1:8888/finance
  Trigger default/pager:
    annotations: {cloudevents-gateway/served: 'true'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: BrokerReady}
    - {lastTransitionTime: now, status: 'True', type: SubscriberResolved}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
    subscriberUri: http://127.0.0.1:8888/pager
  WebhookSource default/alerts:
    address: {url: 'https://events.example.com/default/alerts'}
    ceAttributes:
    - {source: default.alerts, type: '*'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
    sinkUri: http://127.0.0.1:8081/default/default
  WebhookSource default/github:
    address: {url: 'https://events.example.com/default/github'}
    ceAttributes:
    - {source: '*', type: '*'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
    sinkUri: http://127.0.0.1:8081/default/default
  WebhookSource default/stripe:
    address: {url: 'https://events.example.com/default/stripe'}
    ceAttributes:
    - {source: default.stripe, type: '*'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
    sinkUri: http://127.0.0.1:8081/default/default
