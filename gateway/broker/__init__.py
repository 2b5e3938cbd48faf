"""Brokers: an event is stored, and then delivered at least once to every trigger that matches it.

For one trigger, an unfinished event is *in hand* while it is in memory, *waiting* while it is in the store
with a due time, and *parked* when only an operator can move it on. A removed trigger's backlog is
*stranded*. A trigger's *group* is its key in the store.

`brokers` keeps one `broker` running for each in the Plan. A broker is a sink: `admission` applies the rules
of its `cap`, and the event is appended to one of the `stores`.

The `dispatcher` keeps a `trigger_runner` for each trigger, which a `trigger_task` starts and stops. On SQLite
the dispatcher also reads each event once, and offers it to the runners that match it. On Redis and Kafka each
trigger reads the log for itself.

A runner holds a bounded `window` of events in hand and lets the others wait. Its `intake` brings events from
the store, and its `workers` deliver them. `trigger_delivery` makes one `attempt` and decides what follows:
nothing, a retry after a `backoff`, the dead-letter sink, or parking. `pace` slows a trigger down while its
subscriber fails. All brokers share one bound on `memory`.

`monitor` measures the store, and updates the cap and the metrics. `snapshot` feeds the status page, and
`parked` implements `gateway parked`.
"""
