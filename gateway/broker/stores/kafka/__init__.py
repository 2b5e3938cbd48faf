"""The Kafka store: one topic, with a consumer group for each trigger.

`store_class` turns a Broker's settings into a `config`, and neither imports the Kafka client. `store`
prepares the topic and the groups' offsets through `admin`, and appends through the writer in `client`,
which also translates Kafka's errors. Each trigger has a `reader`, and a `queue` in memory for the events that
wait for a retry. `parked` and `stranded` have the events that wait for an operator, which `browser` fetches.
All wait for the store's `ready` before they call Kafka.
 `records` converts to and from Kafka's records.
`guard` checks the cluster's hosts against the denied networks, before and while the clients run, and
`discovery` finds those hosts without dialling them.
"""
