plan secret:
  format: 1
  plan:
    password_key: a2V5
    sources:
    - access:
        logins:
        - {name: shop, verifier: 'hmac:26d6147d9ceb3ea7dfa0d73dbb0d39a8'}
      name: default/orders
      rate_limit: {burst: 1000, per_second: 1000}
      routes:
      - {path: /default/orders}
      sink: {url: 'http://127.0.0.1:8888'}
      url: https://events.example.com/default/orders
statuses:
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
    sinkUri: http://127.0.0.1:8888
