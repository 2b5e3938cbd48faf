"""Kafka's records and offsets, as other programs see them."""

import json
import subprocess
from contextlib import closing

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from gateway.events.header_text import plain_text
from gateway.stores.kafka.store_class import EXTERNAL_TOPIC_ANNOTATION
from tests.rigs.manifests import broker, source, trigger
from tests.support import needs
from tests.support.brokers import NO_ADDRESS, RETRY_IN_AN_HOUR, Kit, finished, of_type
from tests.support.waiting import eventually
from tests.support.wire import BINARY, STRUCTURED, envelope, latin1

PRODUCE = 0
JOIN_GROUP = 11
MESSAGE_TOO_LARGE = 10
INCONSISTENT_GROUP_PROTOCOL = 23
INVALID_RECORD = 87


@pytest.fixture
def kit(request, kafka_servers):
    return Kit(request, "Kafka")


def test_kcat_reads_our_records_and_we_deliver_its(serve, sink, kit, kafka_servers):
    def kcat(*flags, text=None):
        command = [
            needs.program("kcat"),
            "-b",
            kafka_servers,
            "-t",
            kit.topic,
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
    # So many that Python optimises the code which reads them.
    kcat("-P", b"-Hcaf\xe9=1", text=b"a header that is not UTF-8\n" * 20)
    kcat(
        "-P",
        *(f"-H{name.replace('-', '_')}={v}" for name, v in (BINARY | {"ce-id": "binary"}).items()),
        text=b"abc",
    )
    kcat("-P", "-Hcontent-type=application/cloudevents+json", text=envelope(',"data":[1]', id="structured"))
    eventually(lambda: gateway.metric("gateway_trigger_events_total") == 24)
    assert {each.id: each.body for each in sink.received} == {
        "e1": b'{"p": 1.10}',
        "binary": b"abc",
        "structured": b"[1]",
    }
    assert "cannot be read" in gateway.parked()[0]["reason"]


@pytest.mark.parametrize(
    ("header", "sent", "plain"),
    [
        ("ce-subject", "K%C3%B6ln", "Köln"),
        ("ce-subject", "K%c3%b6ln%20Hbf", "Köln Hbf"),
        ("ce-subject", "80%25", "80%"),
        ("ce-subject", "80%", "80%"),
        ("ce-subject", "/a%2Fb", "/a%2Fb"),
        ("ce-subject", "50%20 off", "50%20 off"),
        ("ce-subject", "Köln%20Hbf", "Köln%20Hbf"),
        ("ce-subject", "K%F6ln", "K%F6ln"),
        ("ce-subject", "a%0Ab", "a%0Ab"),
        ("ce-subject", "a%EF%BF%BEb", "a%EF%BF%BEb"),
        ("ce-source", "/a%20b", "/a%20b"),
        ("ce-source", "/K%C3%B6ln", "/K%C3%B6ln"),
        ("ce-source", "/a%2520b", "/a%20b"),
        ("content-type", "text/plain;a=%20", "text/plain;a=%20"),
    ],
)
def test_a_header_is_decoded_only_if_an_encoder_would_have_written_it(header, sent, plain):
    assert plain_text(header, sent) == plain


@pytest.mark.parametrize("city", ["K%C3%B6ln", latin1("Köln")], ids=["escapes", "latin1"])
def test_kafkas_readers_see_plain_text_and_a_subscriber_what_was_sent(serve, sink, kit, kafka_servers, city):
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url, ordered=True)])
    sent = {"ce-subject": city, "ce-partitionkey": city, "ce-path": "/a%2Fb"}
    structured = envelope("", id="structured", subject="Köln", partitionkey="Köln")
    assert gateway.post_inside(kit.path, BINARY | sent).status == 202
    assert gateway.post_inside(kit.path, STRUCTURED, structured).status == 202
    sink.wait_for(2)
    assert sent.items() <= sink.received[0].headers.items()
    assert json.loads(sink.received[1].body)["subject"] == "Köln"

    with closing(Consumer({"bootstrap.servers": kafka_servers, "group.id": kit.name})) as reader:
        reader.assign([TopicPartition(kit.topic, number, 0) for number in range(4)])
        first, second = reader.consume(2, 30)
    assert (first.key(), first.partition()) == ("Köln".encode(), second.partition())
    assert second.key() == first.key()
    assert {"ce_subject": "Köln".encode(), "ce_path": b"/a%2Fb"}.items() <= dict(first.headers()).items()
    assert all(value.decode().isprintable() for _, value in first.headers())


def test_a_header_that_was_stored_with_its_escapes_is_delivered_with_them(serve, sink, kit, kafka_servers):
    """That is how version 1 of the layout, as released, holds such a value."""
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    assert kit.post(gateway, "first") == 202
    producer = Producer({"bootstrap.servers": kafka_servers})
    attributes = BINARY | {"ce-id": "old", "ce-subject": "K%C3%B6ln"}
    producer.produce(kit.topic, b"", headers={name.replace("-", "_"): v for name, v in attributes.items()})
    assert producer.flush(30) == 0
    sink.wait_for(2)
    assert [each.headers["ce-subject"] for each in sink.received if each.id == "old"] == ["K%C3%B6ln"]


def test_finished_events_fill_no_cap_of_either_replica(serve, sink, kit):
    sink.answer = lambda received: 503 if received.id.startswith("stuck") else 202
    resources = [
        *kit.broker({"cloudevents-gateway/max-events": "200"}, delivery=RETRY_IN_AN_HOUR),
        kit.trigger("t", sink.url),
    ]
    replicas = [serve(resources), serve(resources)]
    # Each reads some of the partitions from here on.
    eventually(lambda: kit.post(replicas[0], "warm-up") and all(map(finished, replicas)))
    for number in range(16):
        eventually(lambda number=number: kit.post(replicas[0], f"stuck{number}", partitionkey=number) == 202)
    for first in range(0, 600, 50):
        ids = range(first, first + 50)
        eventually(lambda ids=ids: {kit.post(replicas[each % 2], each) for each in ids} == {202})
    eventually(lambda: [kit.held(replica, "t") for replica in replicas] == [(16, 0), (16, 0)])


def test_quiet_triggers_take_no_threads_and_wake_for_their_events(serve, sink, kit):
    names = [f"t{number}" for number in range(100)]
    gateway = serve(
        [*kit.broker(), *(kit.trigger(name, f"{sink.url}/{name}", **of_type(name)) for name in names)]
    )
    assert kit.post_batch(gateway, range(500), type="nobody") == 202
    assert [kit.post(gateway, name, type=name) for name in ("t7", "t42")] == [202, 202]
    assert kit.post_batch(gateway, range(500), type="nobody") == 202
    sink.wait_for(2)
    assert sorted((each.target, each.id) for each in sink.received) == [("/t42", "t42"), ("/t7", "t7")]
    eventually(lambda: gateway.metric("gateway_trigger_backlog_events") == 0)
    # One consumer for each trigger would take four times as many as there are triggers.
    eventually(lambda: psutil.Process(gateway.process.pid).num_threads() < len(names) / 2)


@pytest.mark.parametrize(("failing", "size"), [(1, 140_000), (3000, 0)], ids=["one large", "many small"])
def test_failing_events_hold_up_no_good_ones_among_many_triggers(serve, sink, kit, failing, size):
    sink.answer = lambda received: 500 if received.id.startswith("bad") else 202
    # They make each trigger's share of memory small.
    others = [*broker("other", "Memory"), *(trigger(f"o{each}", "other", sink.url) for each in range(255))]
    gateway = serve([*kit.broker(delivery=RETRY_IN_AN_HOUR), kit.trigger("t", sink.url), *others])
    bad = [f"bad{number}" for number in range(failing)]
    assert kit.post_batch(gateway, bad, partitionkey="k", data="x" * size) == 202
    sink.wait_for(1)
    assert {kit.post(gateway, number, partitionkey="k") for number in range(50)} == {202}
    eventually(lambda: finished(gateway) == 50 and kit.held(gateway, "t") == (failing, 0))


@pytest.mark.parametrize("edited", ["before the restart", "while stopped", "while paused"])
def test_events_that_an_edit_excludes_are_parked_after_a_restart(serve, sink, kit, edited):
    def resources(subscriber, wanted):
        return [*kit.broker(delivery=RETRY_IN_AN_HOUR), kit.trigger("t", subscriber, **of_type(wanted))]

    sink.answer = lambda received: 202 if received.id == "last" else 500
    gateway = serve(resources(NO_ADDRESS if edited == "while paused" else sink.url, "old"))
    assert kit.post_batch(gateway, range(20), type="old", partitionkey="k") == 202
    assert kit.post(gateway, "never wanted", type="other", partitionkey="k") == 202
    if edited != "while paused":
        sink.wait_for(20)
    if edited != "while stopped":
        gateway.reload(resources(NO_ADDRESS, "new"))
    gateway.terminate()

    gateway = serve(resources(sink.url, "new"))
    assert kit.post(gateway, "after the edit", type="old", partitionkey="k") == 202
    assert kit.post(gateway, "last", type="new", partitionkey="k") == 202
    eventually(lambda: "last" in sink.ids and kit.held(gateway, "t")[0] == 0)
    assert sorted(event["id"] for event in gateway.parked_events()) == sorted(map(str, range(20)))


def quiet_triggers(kit, sink):
    return [kit.trigger(f"t{number}", sink.url, **of_type(f"t{number}")) for number in range(20)]


def test_what_passed_while_a_trigger_rested_is_no_backlog_when_it_wakes(request, serve, sink, mock_kafka):
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve([*kit.broker(), *quiet_triggers(kit, sink)])
    assert kit.post_batch(gateway, range(100), type="nobody") == 202
    mock_kafka.fail_next(JOIN_GROUP, INCONSISTENT_GROUP_PROTOCOL, times=1000)
    assert kit.post(gateway, "wakes it", type="t3") == 202
    assert kit.post_batch(gateway, range(100), type="nobody") == 202
    eventually(lambda: gateway.logged("trigger cannot read") and kit.held(gateway, "t3") == (1, 0))


def test_a_resting_trigger_gets_what_its_edited_filter_matches(serve, sink, kit):
    triggers = quiet_triggers(kit, sink)
    gateway = serve([*kit.broker(), *triggers])
    assert kit.post(gateway, "first", type="nobody") == 202
    gateway.reload([*kit.broker(), kit.trigger("t0", sink.url, **of_type("later")), *triggers[1:]])
    assert [kit.post(gateway, name, type=name) for name in ("t0", "later")] == [202, 202]
    eventually(lambda: sink.ids and gateway.metric("gateway_trigger_backlog_events") == 0)
    assert sink.ids == ["later"]


def test_resting_triggers_wake_for_their_data_and_for_an_error(serve, sink, kit):
    triggers = [
        kit.trigger(
            f"t{n}", sink.url, filters=[{"exact": {"type": f"t{n // 2}"}}, {"data": {"path": "", "in": [n]}}]
        )
        for n in range(20)
    ]
    gateway = serve([*kit.broker(), *triggers])
    assert [kit.post(gateway, "a", b"{", type="t1"), kit.post(gateway, "b", b"7", type="t3")] == [202, 202]
    eventually(lambda: sink.ids == ["b"] and gateway.metric("gateway_trigger_filter_errors_total") == 2)


def test_a_resting_trigger_commits_when_the_gateway_stops(serve, sink, kit, kafka_servers):
    gateway = serve([*kit.broker(), *quiet_triggers(kit, sink)])
    assert kit.post_batch(gateway, range(9), type="nobody", partitionkey="k") == 202
    # Its delivery shows that the shared consumer has passed the others.
    assert kit.post(gateway, "last", type="t1", partitionkey="k") == 202
    sink.wait_for(1)
    gateway.terminate()
    with closing(Consumer({"bootstrap.servers": kafka_servers, "group.id": kit.group("t0")})) as observer:
        offsets = observer.committed([TopicPartition(kit.topic, number) for number in range(4)], 30)
    assert sum(each.offset for each in offsets) == 10


def test_a_resting_trigger_gets_or_parks_what_arrived_while_the_gateway_was_down(
    serve, sink, kit, kafka_servers
):
    triggers = quiet_triggers(kit, sink)
    gateway = serve([*kit.broker(), *triggers])
    assert kit.post(gateway, "first", type="nobody") == 202
    gateway.terminate()
    producer = Producer({"bootstrap.servers": kafka_servers})
    for name in ("t0", "t3"):
        attributes = BINARY | {"ce-id": f"for {name}", "ce-type": name}
        producer.produce(kit.topic, b"", headers={key.replace("-", "_"): v for key, v in attributes.items()})
    assert producer.flush(30) == 0
    gateway = serve([*kit.broker(), kit.trigger("t0", sink.url, **of_type("edited")), *triggers[1:]])
    eventually(lambda: sink.ids == ["for t3"] and gateway.metric("gateway_trigger_backlog_events") == 0)
    assert [event["id"] for event in gateway.parked_events()] == ["for t0"]


def test_partitions_with_no_offset_yet_are_read_from_their_start(serve, sink, kit, kafka_servers):
    gateway = serve(kit.broker())
    assert kit.post(gateway, "makes the topic") == 202
    with closing(Consumer({"bootstrap.servers": kafka_servers, "group.id": kit.group("t")})) as other:
        other.commit(offsets=[TopicPartition(kit.topic, 0, 0)], asynchronous=False)
    gateway.reload([*kit.broker(), kit.trigger("t", sink.url)])
    assert {kit.post(gateway, number, partitionkey=number) for number in range(20)} == {202}
    eventually(lambda: len(sink.received) == 21)
    assert gateway.metric("gateway_lost_events_total") == 0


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
    observer = Consumer({"bootstrap.servers": kafka_servers, "group.id": kit.group("t")})
    partitions = [TopicPartition(kit.topic, number) for number in range(4)]
    eventually(lambda: sink.ids.count("5") > 1)
    assert sum(each.offset for each in observer.committed(partitions, 20)) == 5
    eventually(lambda: gateway.metric("gateway_trigger_backlog_events") == len(stuck))
    stuck.clear()
    eventually(lambda: sum(each.offset for each in observer.committed(partitions, 20)) == 1400)
    assert [sink.ids.count(finished) for finished in "067"] == [1, 1, 1]
    observer.close()


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [(MESSAGE_TOO_LARGE, 413, "over the limit"), (INVALID_RECORD, 400, "partitionkey")],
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


def test_an_edge_tells_the_producer_that_its_broker_needs_a_key(request, serve, mock_kafka):
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    inner = serve(kit.broker())
    edge = serve(source("s", f"http://127.0.0.1:{inner.internal_port}{kit.path}", path="/"))
    mock_kafka.fail_next(PRODUCE, INVALID_RECORD, times=2)
    problem = edge.post().problem
    assert (problem["status"], problem["reason"]) == (400, "missing_partition_key")
    assert "needs the attribute partitionkey" in problem["detail"]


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
    eventually(lambda: gateway.logged("a removed trigger has events"))
    sink.reset()
    gateway.reload(resources)
    eventually(lambda: gateway.metric("gateway_trigger_events_total", outcome="delivered"))
    assert set(sink.ids) == {"kept"}


def test_records_that_retention_removed_unread_are_told_as_lost(request, serve, sink, mock_kafka):
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve(
        [*kit.broker(), kit.trigger("t", {"ref": {"apiVersion": "a/v1", "kind": "A", "name": "a"}})]
    )
    assert {kit.post(gateway, number, b"x" * 900_000, partitionkey="k") for number in range(8)} == {202}
    gateway.reload([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: "7" in sink.ids and gateway.metric("gateway_lost_events_total"))
    assert "0" not in sink.ids
    assert gateway.metric("gateway_lost_events_total") == 8 - len(set(sink.ids))


def test_no_event_is_refused_for_a_fatal_error_of_the_producer(request, serve, mock_kafka):
    out_of_order_sequence = 45
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve(kit.broker())
    assert kit.post(gateway, "first") == 202
    mock_kafka.fail_next(PRODUCE, out_of_order_sequence)
    assert [kit.post(gateway, name) for name in ("fatal", "after")] == [202, 202]
