"""The triggers, as the status page shows them."""

from collections.abc import Iterable
from typing import Any

from gateway.broker.broker import Broker

_MOST_SHOWN = 200


def describe_triggers(brokers: Iterable[Broker], wanted: str) -> dict[str, Any]:
    """List first the triggers that fill a store, then those with parked events, then the furthest behind."""
    rows: list[dict[str, Any]] = []
    stores = []
    for broker in brokers:
        recorder = broker.monitor.recorder
        if problem := recorder.store_problem:
            stores.append({"broker": recorder.label, "problem": problem})
        triggers = {runner.trigger.plan.name: runner.trigger for runner in broker.dispatcher.runners.values()}
        for name in triggers.keys() | recorder.removed:
            if wanted in f"{name} {recorder.label}".lower():
                trigger = triggers.get(name)
                subscriber = trigger and trigger.plan.subscriber
                identity = {
                    "name": name,
                    "broker": recorder.label,
                    "subscriber": subscriber and subscriber.shown,
                }
                state = {"ready": trigger is not None and not trigger.is_paused, "removed": trigger is None}
                rows.append(identity | state | recorder.trigger(name).latest)
    rows.sort(key=lambda row: (not row["backed_up"], -row["parked"], -row["backlog"], row["name"]))
    return {"stores_down": stores, "trigger_count": len(rows), "triggers": rows[:_MOST_SHOWN]}


def alerts_about(brokers: Iterable[Broker]) -> list[str]:
    """Name the triggers that fill a store."""
    recorders = (broker.monitor.recorder for broker in brokers)
    return [
        f"The store of {recorder.label} is full. Events for {', '.join(recorder.backed_up[:5])} get 503, "
        "until they are delivered or their parked events are replayed or dropped."
        for recorder in recorders
        if recorder.backed_up
    ]
