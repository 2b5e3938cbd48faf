"""A new trigger that begins in the past, by the annotation `start-at`."""

import os
from datetime import UTC, datetime, timedelta

from tests.support.brokers import finished, ids_at, of_type, on_stores
from tests.support.waiting import eventually

A_DAY_OF_HISTORY = {"cloudevents-gateway/retention": "24h"}


def start_at(value):
    return {"cloudevents-gateway/start-at": value}


# The mock of Kafka cannot find an offset by time.
@on_stores("Embedded", "Memory", "Redis", *(["Kafka"] if os.environ.get("TEST_KAFKA_SERVERS") else []))
def test_a_new_trigger_gets_history_and_an_existing_one_does_not(serve, sink, kit):
    def resources(**starts):
        triggers = [kit.trigger(name, f"{sink.url}/{name}", start) for name, start in starts.items()]
        return kit.broker(A_DAY_OF_HISTORY) + triggers

    gateway = serve(resources(old=None))
    assert kit.post(gateway, "early") == 202
    sink.wait_for(1)
    # Redis and Kafka keep times in milliseconds.
    between = datetime.now(UTC) + timedelta(milliseconds=10)
    eventually(lambda: datetime.now(UTC) > between + timedelta(milliseconds=10))
    assert kit.post(gateway, "late") == 202
    sink.wait_for(2)

    starts = {
        "age": start_at("1h"),
        "time": start_at(str(between)),
        "future": start_at("2999-01-01T00:00:00Z"),
    }
    gateway.reload(resources(old=start_at("1h"), plain=None, **starts))
    assert kit.post(gateway, "live") == 202
    expected = {
        "old": ["early", "late", "live"],
        "age": ["early", "late", "live"],
        "time": ["late", "live"],
        "future": ["live"],
        "plain": ["live"],
    }
    eventually(lambda: {name: sorted(ids_at(sink, f"/{name}")) for name in expected} == expected)


@on_stores("Embedded", "Redis")
def test_a_corrected_value_still_gets_history_and_a_restart_repeats_none(serve, sink, kit):
    def resources(value):
        return [*kit.broker(A_DAY_OF_HISTORY), kit.trigger("new", sink.url, start_at(value), ordered=True)]

    gateway = serve([*kit.broker(A_DAY_OF_HISTORY), kit.trigger("other", sink.url, **of_type("other"))])
    assert kit.post(gateway, "early") == 202
    gateway.terminate()

    gateway = serve(resources("yesterday"))
    assert kit.post(gateway, "meanwhile") == 202
    gateway.reload(resources("24h"))
    eventually(lambda: finished(gateway) == 2)
    gateway.terminate()

    assert kit.post(serve(resources("24h")), "live") == 202
    eventually(lambda: "live" in sink.ids)
    assert sink.ids == ["early", "meanwhile", "live"]
