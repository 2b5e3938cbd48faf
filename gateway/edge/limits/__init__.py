"""How much a producer may send: rate limits, quotas and deduplication.

`rate_limit` puts a token bucket on a source or a producer, in each instance. `quota` checks a producer's
count for the current period, which `quota_ledger` holds and saves in `quota_file`. `deduplication` remembers
the events that a sink has taken. With --shared-state, replicas share quotas and deduplication through the
Redis in `shared_state`, and each goes on alone while that is down. `shared_state_url` reads that flag.
`batch_charge` works out what a batch pays to the rate limits, and `periods` when a quota starts again.

The limits on the size and duration of a single request are in `gateway.http.server.limits`.
"""
