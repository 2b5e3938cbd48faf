"""The Redis store: one stream, a consumer group that reads it, and another group for each trigger.

The `reader` gets each entry once, and the replicas share its group. Several times a second, the `store`
saves: an event that a trigger has not finished becomes a pending entry of that trigger's group, which is its
`queue`, and then the reader acknowledges what it has passed. `pending` says how such an entry holds the
event's state, so an event needs no key of its own and no copy. Start with `membership`: it says which groups
the reader serves, and why no replica can skip an event for a trigger that only another knows.

Each second, `groups` surveys the stream. The store hands over what others have left, and `maintenance`
follows `removals`, trims and measures. `parked` is a second stream.

Every command runs in the `session`, on one server. `durability` keeps writes safe from a failover, and
`rollbacks` counts those that go all the same. `client` translates Redis's errors, and `connection` keeps it
out of denied networks. `store_class` and `config` do not import the Redis client.
"""
