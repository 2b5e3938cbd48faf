"""The Redis store: one stream, with a consumer group for each trigger.

An unfinished event is a pending entry of its trigger's group, so it needs no key of its own and no copy.

`store_class` turns a Broker's settings into a `config`, and neither imports the Redis client. `store` has
`group_setup` create the groups, and appends; `durability` keeps what it writes safe from a failover, going by
the `server_info`. Each trigger has a `queue`, which reads the `stream`, keeps each event's state as `pending`
describes, and writes that in batches through `claims`. `parked` is a second stream, and `stranded` lists the
backlogs of removed triggers.

Each second, `groups` surveys the stream, and `missed_entries` reports what others have trimmed. Then
`maintenance` runs `removals`, `trimming` and `measuring`.

All of them share one `client`, which translates Redis's errors. `connection` keeps that client out of denied
networks and limits the size of a reply. `entries` has the fields and ids of a stream's entries.
"""
