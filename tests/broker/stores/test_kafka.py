"""Kafka's records and offsets, as other programs see them."""

import json
import subprocess

import pytest
from confluent_kafka import Consumer, TopicPartition

from gateway.broker.stores.kafka.store_class import EXTERNAL_TOPIC_ANNOTATION
from tests.support import needs
from tests.support.brokers import Kit
from tests.support.waiting import eventually
from tests.support.wire import BINARY, envelope

PRODUCE = 0
MESSAGE_TOO_LARGE = 10
INVALID_RECORD = 87


@pytest.fixture
def kit(request):
    return Kit(request, "Kafka")


def test_kcat_reads_our_records_and_we_deliver_its(serve, sink, kit, kafka_servers):
    def kcat(*flags, text=None):
        command = [
            needs.program("kcat"),
            "-b",
            kafka_servers,
            "-t",
            f"knative-broker-default-{kit.name}",
            *flags,
        ]
        return subprocess.run(command, input=text, capture_output=True, check=True, timeout=60).stdout

    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    headers = BINARY | {"ce-partitionkey": "k", "ce-subject": "Köln", "content-type": "application/json"}
    assert gateway.post_inside(kit.path, headers, b'{"p": 1.10}').status == 202
    record = json.loads(kcat("-C", "-e", "-J", "-o", "beginning"))
    assert (record["key"], record["payload"]) == ("k", '{"p": 1.10}')
    fields = dict(zip(record["headers"][::2], record["headers"][1::2], strict=True))
    assert fields == {name.replace("ce-", "ce_"): value for name, value in headers.items()}

    kcat("-P", text=b"no event")
    kcat("-P", b"-Hcaf\xe9=1", text=b"a header that is not UTF-8")
    kcat(
        "-P",
        *(f"-H{name.replace('-', '_')}={v}" for name, v in (BINARY | {"ce-id": "binary"}).items()),
        text=b"abc",
    )
    kcat("-P", "-Hcontent-type=application/cloudevents+json", text=envelope(',"data":[1]', id="structured"))
    eventually(lambda: gateway.metric("gateway_trigger_events_total") == 5)
    assert {each.id: each.body for each in sink.received} == {
        "e1": b'{"p": 1.10}',
        "binary": b"abc",
        "structured": b"[1]",
    }
    assert "cannot be read" in gateway.parked()[0]["reason"]


def test_the_offset_stays_at_the_first_unfinished_event_while_the_window_is_full(
    serve, sink, kit, kafka_servers
):
    stuck = set(range(5, 1400))
    sink.answer = lambda received: 503 if int(received.id) in stuck else 202
    delivery = {"retry": 999, "backoffPolicy": "constant", "backoffDelay": "PT3S"}
    gateway = serve([*kit.broker(delivery=delivery), kit.trigger("t", sink.url)])
    stuck -= {6, 7}
    for number in range(1400):
        assert kit.post(gateway, number, partitionkey="k") == 202
    group = kit.label("t").replace("default/", "knative-trigger-default-")
    observer = Consumer({"bootstrap.servers": kafka_servers, "group.id": group})
    partitions = [TopicPartition(f"knative-broker-default-{kit.name}", number) for number in range(4)]
    eventually(lambda: sink.ids.count("5") > 1)
    assert sum(each.offset for each in observer.committed(partitions, 20)) == 5
    eventually(lambda: gateway.metric("gateway_trigger_backlog_events") == len(stuck))
    stuck.clear()
    eventually(lambda: sum(each.offset for each in observer.committed(partitions, 20)) == 1400)
    assert [sink.ids.count(finished) for finished in "067"] == [1, 1, 1]
    observer.close()


@pytest.mark.parametrize(
    ("error", "status", "cause"), [(MESSAGE_TOO_LARGE, 413, "over the limit"), (INVALID_RECORD, 400, "partitionkey")]
)
def test_an_event_is_refused_only_if_kafka_refuses_it_alone(request, serve, mock_kafka, error, status, cause):
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve(kit.broker())
    assert kit.post(gateway, "first") == 202
    mock_kafka.fail_next(PRODUCE, error)
    assert kit.post(gateway, "in a batch with another") == 202
    mock_kafka.fail_next(PRODUCE, error, times=2)
    response = gateway.post_inside(kit.path)
    assert (response.status, cause in response.problem["detail"]) == (status, True)
    assert kit.post(gateway, "next") == 202


def test_an_external_topic_is_never_made_and_no_topic_is_deleted(request, serve, sink, mock_kafka):
    kit = Kit(
        request, "Kafka", {"bootstrap.servers": mock_kafka.servers, EXTERNAL_TOPIC_ANNOTATION: "theirs"}
    )
    resources = [*kit.broker(), kit.trigger("t", sink.url)]
    gateway = serve(resources)
    assert kit.post(gateway, "early") == 503
    assert "no topic theirs. Create it" in gateway.logged("request refused")[0]["cause"]
    mock_kafka.create_topic("theirs")
    sink.answer = lambda _: 503
    eventually(lambda: kit.post(gateway, "kept") == 202)
    sink.wait_for(1)
    gateway.reload([])
    eventually(lambda: not any(sample.labels.get("broker") for sample in gateway.samples()))
    sink.reset()
    gateway.reload(resources)
    eventually(lambda: sink.ids == ["kept"])


def test_records_that_retention_removed_unread_are_told_as_lost(request, serve, sink, mock_kafka):
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve(
        [*kit.broker(), kit.trigger("t", {"ref": {"apiVersion": "a/v1", "kind": "A", "name": "a"}})]
    )
    assert {kit.post(gateway, number, b"x" * 900_000, partitionkey="k") for number in range(8)} == {202}
    gateway.reload([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: "7" in sink.ids and gateway.metric("gateway_lost_events_total"))
    assert "0" not in sink.ids


def test_no_event_is_refused_for_a_fatal_error_of_the_producer(request, serve, mock_kafka):
    out_of_order_sequence = 45
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve(kit.broker())
    assert kit.post(gateway, "first") == 202
    mock_kafka.fail_next(PRODUCE, out_of_order_sequence)
    assert [kit.post(gateway, name) for name in ("fatal", "after")] == [202, 202]
