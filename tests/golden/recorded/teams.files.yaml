plan secret:
  format: 1
  plan:
    password_key: a2V5
    sources:
    - access:
        logins:
        - {name: erp, verifier: $2b$10$1iSCoyHLjSSTrQGMTBXW8.hNbCcdSnRhzFrW.oM7epsiIbNMDEOEG}
      name: billing/invoices
      overrides: {team: billing}
      routes:
      - {path: /billing}
      - {path: /billing/}
      sink: {url: 'http://receiver.billing.svc.cluster.local'}
      url: https://events.example.com/billing
    - access:
        logins:
        - {name: ci, verifier: 'hmac:1b508e90a584dc69930e7bf2a919cc65'}
      name: platform/builds
      rate_limit: {burst: 100, per_second: 10}
      routes:
      - {path: /platform}
      - {path: /platform/}
      sink: {url: 'http://receiver.platform.svc.cluster.local'}
      url: https://events.example.com/platform
statuses:
  CloudEventsSource billing/invoices:
    address: {url: 'https://events.example.com/billing'}
    ceAttributes:
    - {source: billing.invoices, type: '*'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
    sinkUri: http://receiver.billing.svc.cluster.local
  CloudEventsSource platform/builds:
    address: {url: 'https://events.example.com/platform'}
    ceAttributes:
    - {source: platform.builds, type: '*'}
    conditions:
    - {lastTransitionTime: now, status: 'True', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, status: 'True', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
    sinkUri: http://receiver.platform.svc.cluster.local
