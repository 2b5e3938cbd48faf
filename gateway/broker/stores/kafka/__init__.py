"""The Kafka store: one topic, with a consumer group for each trigger.

`store_class` turns a Broker's settings into a `config`, with the rules in `names`. Those three do not import
the Kafka client. `store` joins the parts below.

- Connecting: `cluster` has the `admin` client and the `writer`, for as long as `guard` allows the cluster's
  hosts. `discovery` finds those hosts without dialling them.
- Writing: `writer` sends through a `producer`. `records` converts to and from Kafka's records.
- Groups: `group_setup` commits a new group's first `offsets`. `group` is what we know of one, as a `position`
  in each partition.
- Reading: each trigger has a `reader`, whose `member` of the group fetches from the partitions of its
  `assignment`. The events that wait for a retry are in the trigger's `queue`. With many triggers, the quiet
  ones rest, and `lookout` keeps a `watch` for each.
- `parked` and `stranded` have the events that wait for an operator, which `browser` fetches.

`client`, `consumer` and `errors` adapt librdkafka to the event loop and to the store's errors.
"""
