"""What does not depend on the store."""

import json

import pytest

from gateway.broker.delivery import is_retried, wait_before
from gateway.plan.model import Delivery
from tests.rigs.manifests import broker, reference_to, resource, source, trigger, write
from tests.rigs.programs import free_port
from tests.support import needs
from tests.support.brokers import reply
from tests.support.process import run
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED, Wire, batch_of, envelope

PATH = "/default/b"
MESSAGING = "messaging.knative.dev/v1"


def test_the_waits_of_each_policy():
    def waits(policy):
        return [wait_before(retry, Delivery(policy=policy, delay=2), None, 0) for retry in (1, 2, 3, 4)]

    assert [waits(policy) for policy in ("constant", "linear", "exponential")] == [
        [2] * 4,
        [2, 4, 6, 8],
        [2, 4, 8, 16],
    ]
    assert wait_before(1, Delivery(delay=10), None, 1) == 11
    assert [wait_before(1, Delivery(delay=2), asked, 0) for asked in (1, 30, 9999)] == [2, 30, 300]
    assert wait_before(1_000_000, Delivery(), None, 0) == 24 * 3600


def test_which_statuses_are_retried():
    assert [status for status in range(300, 502) if is_retried(status)] == [404, 408, 409, 425, 429, 500, 501]


def test_the_sample_source_runs_with_a_broker_and_a_trigger_beside_it(serve, sink, tmp_path):
    beside = write(
        tmp_path / "beside.yaml",
        [*broker("default", "MTChannelBasedBroker"), trigger("t", "default", sink.url)],
    )
    gateway = serve(needs.shared("samples/cloudevents-source.yaml"), "-f", beside)
    assert gateway.post("/mypath", body=b"hello", login="user2:pw2").status == 202
    assert gateway.post("/default/default").status == 404
    sink.wait_for(1)
    assert sink.only.body == b"hello"


def test_retry_after_lengthens_the_wait_and_a_time_out_is_retried(serve, sink):
    sink.answer = lambda received: (429, {"retry-after": "3000"}, b"") if received.id == "asks" else 503
    quickly = {"retry": 3, "backoffDelay": "PT0.01S"}
    gateway = serve([*broker("b"), trigger("t", "b", sink.url, delivery=quickly)])
    for name in ("asks", "other"):
        gateway.post_inside(PATH, BINARY | {"ce-id": name})
    eventually(lambda: gateway.logged("event parked"))
    assert sorted(sink.ids) == ["asks"] + ["other"] * 4

    sink.gate.clear()
    gateway.reload([*broker("b"), trigger("t", "b", sink.url, delivery=quickly | {"timeout": "PT0.2S"})])
    eventually(lambda: len(gateway.logged("event parked")) == 2)
    assert (sink.ids.count("asks"), "sink_timeout" in gateway.parked()[1]["reason"]) == (5, True)


@pytest.mark.parametrize(
    ("form", "headers", "body", "expected"),
    [
        ("json", BINARY | {"content-type": "application/json"}, b'{"p": 1.10}', b'"data":{"p": 1.10}'),
        ("json", BINARY | {"content-type": "application/json"}, b"{1} ", b'"data_base64":"ezF9IA=="'),
        ("binary", STRUCTURED, envelope(subject="Köln 1%", data=1), b"K%C3%B6ln%201%25"),
    ],
)
def test_a_subscriber_may_insist_on_a_mode(serve, sink, form, headers, body, expected):
    serve([*broker("b"), trigger("t", "b", sink.url, delivery={"format": form})]).post_inside(
        PATH, headers, body
    )
    sink.wait_for(1)
    assert expected in (sink.only.body if form == "json" else sink.only.headers["ce-subject"].encode())
    assert form == "binary" or json.loads(sink.only.body).items() >= ATTRIBUTES.items()


def test_a_reply_that_is_too_large_or_in_a_batch(serve, sink):
    answers = {"large": (200, BINARY, b"x" * 2001), "several": (200, BATCH, batch_of("r1", "r2"))}
    sink.answer = lambda received: answers.get(received.id, 202)
    gateway = serve([*broker("b", delivery={"retry": 0}), trigger("t", "b", sink.url)], "--max-body", "2000")
    for name in answers:
        gateway.post_inside(PATH, BINARY | {"ce-id": name})
    eventually(
        lambda: sorted(sink.ids) == ["large", "r1", "r2", "several"] and gateway.logged("event parked")
    )
    assert "over 2000 bytes" in gateway.parked()[0]["reason"]


def test_a_loop_through_http_ends_too(serve):
    gateway = serve(broker("b"))
    gateway.reload([*broker("b"), trigger("t", "b", f"http://127.0.0.1:{gateway.internal_port}{PATH}")])
    gateway.post_inside(PATH)
    eventually(lambda: gateway.logged("event parked"))
    assert gateway.metric("gateway_trigger_events_total", outcome="delivered") in (15, 16)


def test_a_channel_fans_out_and_sends_replies_elsewhere_and_survives_a_crash(serve, sink):
    channel, answers = resource(MESSAGING, "Channel", "c"), resource(MESSAGING, "InMemoryChannel", "answers")

    def subscription(name, parent, url, **spec):
        spec |= {"channel": reference_to(parent), "subscriber": {"uri": f"{url}/{name}"}}
        return resource(MESSAGING, "Subscription", name, spec=spec)

    def resources(url):
        asks = subscription("asks", channel, url, reply={"ref": reference_to(answers)})
        return [
            channel,
            answers,
            asks,
            subscription("tells", channel, url),
            subscription("hears", answers, url),
        ]

    first = serve(resources(f"http://127.0.0.1:{free_port()}"))
    assert first.post_inside("/default/c").status == 202
    first.process.kill()
    first.process.wait()
    sink.answer = lambda received: reply(f"from {received.target}", "answer")
    gateway = serve(resources(sink.url))
    eventually(lambda: gateway.metric("gateway_trigger_events_total") == 3)
    seen = {(each.target, each.id, each.headers.get("prefer")) for each in sink.received}
    assert seen == {("/asks", "e1", "reply"), ("/tells", "e1", None), ("/hears", "from /asks", None)}


def test_a_broker_that_turns_invalid_refuses_events_and_keeps_those_that_it_has(serve, sink):
    sink.answer = lambda _: 503
    patient = trigger("t", "b", sink.url, delivery={"retry": 9999, "backoffPolicy": "constant"})
    gateway = serve([*broker("b", "Memory"), patient])
    assert gateway.post_inside(PATH).status == 202
    gateway.reload([*broker("b", "Memory", {"cloudevents-gateway/max-sise": "1Mi"}), patient])
    assert gateway.post_inside(PATH).status == 503
    assert "the nearest is cloudevents-gateway/max-size" in gateway.logged("resource not ready")[0]["fix"]
    sink.answer = lambda _: 202
    gateway.reload([*broker("b", "Memory"), patient])
    eventually(lambda: gateway.metric("gateway_trigger_events_total", outcome="delivered") == 1)


def test_many_triggers_park_one_copy_of_an_event(serve, sink):
    sink.answer = lambda _: 400
    small = broker("b", "Memory", {"cloudevents-gateway/max-size": "20000"})
    gateway = serve(small + [trigger(f"t{number}", "b", sink.url) for number in range(10)])
    assert gateway.post_inside(PATH, body=b"x" * 9000).status == 202
    eventually(lambda: gateway.metric("gateway_trigger_parked_events") == 10)
    assert gateway.post_inside(PATH, body=b"x" * 5000).status == 202


def test_a_second_process_on_the_folder_is_refused(serve, tmp_path):
    gateway = serve(broker("b"))
    ports = [f"--{name}={free_port()}" for name in ("port", "admin-port", "internal-port")]
    second = run("serve", "-f", gateway.file, "--data-dir", tmp_path / "data", *ports)
    assert (second.returncode, "Another process uses" in second.stderr) == (2, True)


def test_parked_events_are_selected_by_trigger_and_time_and_paged(serve, sink):
    sink.answer = lambda _: 400
    gateway = serve(
        [*broker("b"), trigger("one", "b", sink.url, ordered=True), trigger("two", "b", sink.url)]
    )
    gateway.post_inside(PATH, BATCH, batch_of(*range(120)))
    eventually(lambda: gateway.metric("gateway_trigger_parked_events") == 240)
    listed = gateway.parked("list", "--trigger", "one")
    assert [event["id"] for event in listed] == [str(number) for number in range(120)]
    assert gateway.parked("list", "--until", "2020-01-01T00:00:00Z") == gateway.parked("drop") == []
    assert (
        len(gateway.parked("drop", "--trigger", "default/two", "--since", "2020-01-01T00:00:00+01:00")) == 120
    )
    assert gateway.parked() == listed


def test_neither_a_web_page_nor_a_sink_url_nor_another_host_reaches_parked_events(serve, sink):
    sink.answer = lambda _: 400
    resources = [*broker("b"), trigger("t", "b", sink.url)]
    gateway, path = serve(resources), "/parked?broker=broker/default/b"
    gateway.post_inside(PATH)
    eventually(gateway.parked)
    gateway.reload(resources + source("aimed", f"http://127.0.0.1:{gateway.admin_port}{path}"))
    assert gateway.post(method="PUT").status == 502
    for client, headers in (
        ("127.0.0.6", {"host": "localhost"}),
        ("127.0.0.1", {"host": "rebound.example"}),
        ("127.0.0.1", {"host": "localhost", "origin": "https://page.example"}),
    ):
        with Wire(gateway.admin_port, client=client) as wire:
            assert [
                wire.post(path, headers, method=method).status for method in ("GET", "PUT", "DELETE")
            ] == [403] * 3
    assert gateway.admin(path, method="POST").status == 405
    assert (len(gateway.parked()), len(sink.received)) == (1, 1)
