"""The Redis store: one stream, a consumer group that reads it, and another group for each trigger.

The `reader` gets each entry once, and the gateway's replicas share its group. Several times a second comes a
*save*: each event that a trigger has not finished becomes a pending entry of that trigger's group, which is
its `queue`, and only then does the reader acknowledge what the broker has passed. So an unfinished event is
always pending somewhere, and needs no key or copy of its own.

Each second comes a *survey* of the stream and its groups. From it the store takes over what other replicas
have left, follows removed triggers, trims, and measures the usage.

Three things can change under the store, and each has one rule:

- Replicas can disagree about the triggers. So the stream's groups are the list of triggers: see `membership`,
  which is the best place to start.
- The primary can change. So an append waits for Redis's replicas (`durability`), and an id counts only with
  the *epoch* of its server (`session`).
- Redis can lose entries all the same. So they are counted against a high-water mark (`losses`).

The resolver imports `store_class` and `config`, so those two must not import redis-py.
"""
