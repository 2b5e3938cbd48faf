"""The Kafka store: one topic, with a consumer group for each trigger.

`store_class` turns a Broker's settings into a `config`, with the rules in `names`. Those three do not import
the Kafka client. `store` joins the parts below.

- Connecting: `cluster` has the `admin` client and the `writer`, for as long as `guard` allows the cluster's
  hosts. `discovery` finds those hosts without dialling them. `new_topic` chooses a topic's defaults.
- Writing: `writer` sends through a `producer`. `records` converts to and from Kafka's records.
  `acknowledged` notices a partition that goes back.
- Groups: `group_setup` commits a new group's first `offsets`. `group` is what we know of one, as a `position`
  in each partition. A commit also names the trigger's `filters`.
- Reading: each trigger has a `queue`, whose `member` of the group fetches from the partitions of its
  `assignment`. Its `waiting` events are offsets. With many triggers, the quiet ones rest, and a
  `shared_consumer` wakes them.
- `parked` and `stranded` have the events that wait for an operator, and `history` has those of a time.
  `browser` fetches the records of these, and of waiting events. `retention` warns before Kafka removes any.
  `known_triggers` carries the removed triggers across a restart.

`client`, `consumer` and `errors` adapt librdkafka to the event loop and to the store's errors.
"""
