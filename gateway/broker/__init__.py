"""Brokers: an event is stored, and then delivered at least once to every trigger that matches it.

For one trigger, an unfinished event is *in flight* while it is in memory, *waiting* while it is in the store
with a due time, and *parked* when only an operator can move it on. A removed trigger's backlog is
*stranded*. A trigger's *group* is its key in the store.

A `Broker` is a sink that appends events to its store, within its `Cap`. Each event then takes four steps:

1. The `Dispatcher` reads it, and offers it to the triggers that match. On Kafka, each has its own consumer.
2. Each `TriggerRunner` hands it to a worker, or lets it wait in the store and takes it back when it is due.
   So a slow subscriber costs no memory and holds up no other trigger.
3. The `Sender` makes an attempt, and passes a reply on.
4. `TriggerDelivery` decides what follows: nothing, a retry, the dead-letter sink, or parking.

`history` searches the log, and `replay` appends copies of what it finds, which then take the same steps.

Beside this, a `Monitor` measures the store every second, and the cap goes by that. The recorders are told
what happens, and nothing here decides by them.

Due times and ages go by the `Clock`, which tests move by hand. Limits on waiting for I/O, and the pace of
measuring, go by `monotonic`, because they must run out while such a clock stands still.
"""
