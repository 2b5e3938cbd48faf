"""Brokers: an event is stored, and then delivered at least once to every trigger that matches it.

For one trigger, an unfinished event is *in flight* while it is in memory, *waiting* while it is in the store
with a due time, and *parked* when only an operator can move it on. A removed trigger's backlog is
*stranded*. A trigger's *group* is its key in the store.

`brokers` keeps one `broker` running for each in the Plan. A broker is a sink: `admission` applies the rules
of its `cap`, and the event is appended to one of the `stores`. From there, it goes through four modules:

1. The `dispatcher` reads it, and offers it to the triggers that match.
2. Each `trigger` starts it or requeues it, and later takes it from the store again. If order matters, its
   `lanes` say when.
3. `delivery` decides what follows an attempt: nothing, a retry, the dead-letter sink, or parking.
4. `attempt` sends the request, and passes a reply on.

`pace` slows a trigger down while its subscriber fails, and all brokers share one bound on `memory`. `monitor`
measures the store, and updates the cap and the metrics. `snapshot` feeds the status page, and `parked`
implements `gateway parked`.
"""
