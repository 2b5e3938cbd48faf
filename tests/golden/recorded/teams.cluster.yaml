plan secret:
  format: 1
  not_ready:
    resources:
    - faults:
      - {message: 'Service billing/receiver does not exist in a watched namespace. Create it, or correct the ref.',
        reason: SinkNotFound}
      kind: CloudEventsSource
      name: billing/invoices
      source: billing/invoices
    - faults:
      - {message: 'Service platform/receiver does not exist in a watched namespace. Create it, or correct the ref.',
        reason: SinkNotFound}
      kind: CloudEventsSource
      name: platform/builds
      source: platform/builds
  plan:
    password_key: a2V5
    sources:
    - access:
        logins:
        - {name: erp, verifier: $2b$10$1iSCoyHLjSSTrQGMTBXW8.hNbCcdSnRhzFrW.oM7epsiIbNMDEOEG}
      name: billing/invoices
      overrides: {team: billing}
      problem: Service billing/receiver does not exist in a watched namespace. Create it, or correct the ref.
      routes:
      - {path: /billing}
      - {path: /billing/}
      url: https://events.example.com/billing
    - access:
        logins:
        - {name: ci, verifier: 'hmac:1b508e90a584dc69930e7bf2a919cc65'}
      name: platform/builds
      problem: Service platform/receiver does not exist in a watched namespace. Create it, or correct the ref.
      rate_limit: {burst: 100, per_second: 10}
      routes:
      - {path: /platform}
      - {path: /platform/}
      url: https://events.example.com/platform
statuses:
  CloudEventsSource billing/invoices:
    address: {url: 'https://events.example.com/billing'}
    ceAttributes:
    - {source: billing.invoices, type: '*'}
    conditions:
    - {lastTransitionTime: now, message: 'Service billing/receiver does not exist in a watched namespace. Create
        it, or correct the ref.', reason: SinkNotFound, status: 'False', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, message: 'Service billing/receiver does not exist in a watched namespace. Create
        it, or correct the ref.', reason: SinkNotFound, status: 'False', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
  CloudEventsSource platform/builds:
    address: {url: 'https://events.example.com/platform'}
    ceAttributes:
    - {source: platform.builds, type: '*'}
    conditions:
    - {lastTransitionTime: now, message: 'Service platform/receiver does not exist in a watched namespace. Create
        it, or correct the ref.', reason: SinkNotFound, status: 'False', type: Ready}
    - {lastTransitionTime: now, status: 'True', type: Deployed}
    - {lastTransitionTime: now, message: 'Service platform/receiver does not exist in a watched namespace. Create
        it, or correct the ref.', reason: SinkNotFound, status: 'False', type: SinkProvided}
    - {lastTransitionTime: now, status: 'True', type: RefusedSinkResolved}
    - {lastTransitionTime: now, status: 'True', type: CredentialsResolved}
    observedGeneration: 1
