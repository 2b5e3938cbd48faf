"""How much a producer may send: rate limits, quotas and deduplication.

A rate limit is a token bucket in each instance, and is paid before the body is read. Quotas and deduplication
go by the events that the sink took, so a quota is spent before forwarding and partly given back afterwards.

With --shared-state, replicas share quota counts and duplicates through a Redis, and each goes on alone while
that is down. Quota counts are also saved in the data folder, to outlast a restart.

The limits on the size and duration of a single request are in `gateway.http.server.limits`.
"""
