"""The triggers, as the status page shows them."""

from collections.abc import Iterable
from typing import Any

from gateway.broker.broker import Broker

_MOST_SHOWN = 200


def describe_triggers(brokers: Iterable[Broker], wanted: str) -> dict[str, Any]:
    """List the triggers whose name or broker contains `wanted`, those that most need an operator first."""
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
    rows.sort(key=_urgency)
    return {"stores_down": stores, "trigger_count": len(rows), "triggers": rows[:_MOST_SHOWN]}


def alerts_about(brokers: Iterable[Broker]) -> list[str]:
    """Name the triggers that fill a store, and give each store's warnings."""
    alerts = []
    for recorder in (broker.monitor.recorder for broker in brokers):
        if recorder.backed_up:
            alerts.append(
                f"The store of {recorder.label} is full. Events for {', '.join(recorder.backed_up[:5])} "
                "get 503, until they are delivered or their parked events are replayed or dropped."
            )
        alerts += [f"The store of {recorder.label} needs attention. {each}" for each in recorder.warnings]
    return alerts


def _urgency(row: dict[str, Any]) -> tuple[Any, ...]:
    is_blocked = bool(row["cannot_read"] or row["cannot_park"])
    return not row["backed_up"], not is_blocked, -row["parked"], -row["backlog"], row["name"]
