"""Channels on Kafka, and taking over from Knative, through the real process."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.rigs.manifests import broker, trigger
from tests.support.brokers import ids_at, reply
from tests.support.channels import (
    channel_config,
    channel_with_kafka_template,
    kafka_channel,
    subscription,
    with_recorded,
)
from tests.support.plans import placed
from tests.support.waiting import eventually
from tests.support.wire import BINARY

UID = "0b1d6a52-7c1e-4f0a-9d53-2f6f3c1a9e01"
CHANNEL = kafka_channel("c")


def leave_as_knative_would(kafka, topic, group):
    """Store the events "done" and "waiting", with the group's offset between them."""
    kafka.create_topic(topic, partitions=1)
    producer = Producer({"bootstrap.servers": kafka.servers})
    for event_id in ("done", "waiting"):
        headers = {name.replace("-", "_"): value for name, value in (BINARY | {"ce-id": event_id}).items()}
        producer.produce(topic, b"", headers=headers)
    assert producer.flush(20) == 0
    with closing(Consumer({"bootstrap.servers": kafka.servers, "group.id": group})) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)


def assert_resumes(gateway, sink):
    assert gateway.post_inside("/default/c", BINARY | {"ce-id": "new"}).status == 202
    eventually(lambda: {"waiting", "new"} <= set(sink.ids))
    assert "done" not in sink.ids


def test_each_subscription_gets_every_event_and_a_reply_goes_on(serve, sink, mock_kafka):
    sink.answer = lambda received: reply("answer", "answered") if received.target == "/one" else 202
    one = subscription("one", CHANNEL, f"{sink.url}/one", reply={"uri": f"{sink.url}/replies"})
    two = subscription("two", CHANNEL, f"{sink.url}/two")
    gateway = serve([channel_config(mock_kafka.servers), CHANNEL, one, two])
    assert gateway.post_inside("/default/c").status == 202
    sink.wait_for(3)
    assert [ids_at(sink, path) for path in ("/one", "/two", "/replies")] == [["e1"], ["e1"], ["answer"]]


@pytest.mark.parametrize("recorded", [None, "older-topic"])
def test_a_subscription_resumes_where_knative_stopped(serve, sink, mock_kafka, recorded):
    leave_as_knative_would(
        mock_kafka, recorded or "knative-messaging-kafka.default.c", f"kafka.default.c.{UID}"
    )
    channel = with_recorded(CHANNEL, {"default.topic": recorded})
    reader = placed([subscription("s", CHANNEL, sink.url)], uid=UID)
    assert_resumes(serve([channel_config(mock_kafka.servers), channel, *reader]), sink)


def test_a_trigger_in_an_export_resumes_where_knative_stopped(serve, sink, mock_kafka):
    leave_as_knative_would(mock_kafka, "older-topic", UID)
    hub, config = broker("c", "Kafka", {"bootstrap.servers": mock_kafka.servers})
    hub["status"] = {
        "address": {"url": "http://knative.test"},
        "annotations": {"default.topic": "older-topic"},
    }
    items = [hub, config, with_recorded(trigger("t", "c", sink.url), {"group.id": UID})]
    assert_resumes(serve([{"apiVersion": "v1", "kind": "List", "items": items}]), sink)


def test_a_channel_stays_embedded_until_it_is_backed_and_then_keeps_its_earlier_events(
    serve, sink, mock_kafka
):
    front = channel_with_kafka_template("c")
    manifests = [
        channel_config(mock_kafka.servers),
        front,
        *placed([subscription("s", front, sink.url)], uid=UID),
    ]
    leave_as_knative_would(mock_kafka, "knative-messaging-kafka.default.c", f"kafka.default.c.{UID}")
    sink.answer = lambda _: 503
    gateway = serve(manifests)
    assert gateway.post_inside("/default/c", BINARY | {"ce-id": "embedded"}).status == 202
    sink.wait_for(1)
    gateway.kill()
    assert set(sink.ids) == {"embedded"}

    sink.reset()
    gateway = serve([*manifests, CHANNEL])
    assert_resumes(gateway, sink)
    eventually(gateway.parked_events)
    gateway.parked("replay", "--trigger", "s", "--to", "s")
    assert "embedded" in sink.ids
