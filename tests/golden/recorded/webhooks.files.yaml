plan secret:
  format: 1
  plan:
    brokers:
    - capacity: {retention: 86400}
      name: broker/default/default
      store: {type: sqlite}
      triggers:
      - delivery: {outlasts_outages: true}
        filters:
        - prefix: {type: com.github.issues.}
        group: issues
        name: default/issues
        ready: true
        reply: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
        start: {}
        subscriber: {url: 'http://127.0.0.1:8888'}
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
statuses:
  Broker default/default:
    address: {url: 'http://127.0.0.1:8081/default/default'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: StoreReady}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
  Trigger default/issues:
    annotations: {cloudevents-gateway/served: 'true'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: BrokerReady}
    - {lastTransitionTime: now, status: 'True', type: SubscriberResolved}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
    subscriberUri: http://127.0.0.1:8888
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
