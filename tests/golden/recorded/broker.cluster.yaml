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
        - prefix: {type: order.}
        group: orders
        name: default/orders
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
        logins:
        - {name: shop, verifier: 'hmac:26d6147d9ceb3ea7dfa0d73dbb0d39a8'}
      name: default/orders
      routes:
      - {path: /default/orders}
      sink: {broker: broker/default/default, url: 'http://127.0.0.1:8081/default/default'}
      url: https://events.example.com/default/orders
statuses:
  Broker default/default:
    address: {url: 'http://127.0.0.1:8081/default/default'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: StoreReady}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
  CloudEventsSource default/orders:
    address: {url: 'https://events.example.com/default/orders'}
    ceAttributes:
    - {source: default.orders, type: '*'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
    sinkUri: http://127.0.0.1:8081/default/default
  Trigger default/orders:
    annotations: {cloudevents-gateway/served: 'true'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: BrokerReady}
    - {lastTransitionTime: now, status: 'True', type: SubscriberResolved}
    - {lastTransitionTime: now, status: 'True', type: DeadLetterSinkResolved}
    observedGeneration: 1
    subscriberUri: http://127.0.0.1:8888
