"""Stores. Each keeps a broker's events, each trigger's progress through them, and the parked events.

`store` is the interface that a broker uses, with `progress` and `usage` as its data. `errors` has the ways in
which a call fails, and `records` has the stored form of an event.

`store_class` says what a class of store provides to the resolver and to an instance, and `classes` is the
table of those classes.

`sqlite`, `redis` and `kafka` each implement both interfaces, and never import each other or the table.
The other modules are parts that they share, such as `saved_queue`, batched writes and estimated sizes.
"""
