"""GitHub sends up to 25 MB, and never sends a refused delivery again."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus

from gateway.values.quantities import KIB, MIB
from tests.rigs.manifests import broker, reference_to, trigger
from tests.support.waiting import eventually
from tests.support.webhooks import FORM, as_json, from_github, github_source, keys, webhook_source
from tests.support.wire import request

LARGEST = as_json({"commits": "x" * 25_000_000, "ref": "refs/heads/main"})


def test_25_mb_from_github_pass_through_a_broker_in_another_process(serve, sink):
    brokers = serve([*broker("b"), trigger("t", "b", sink.url)])
    edge = serve([github_source("github", f"http://127.0.0.1:{brokers.internal_port}/default/b"), keys()])
    assert edge.post("/github", from_github(LARGEST), LARGEST).status == 200
    sink.wait_for(1)
    assert (sink.only.headers["ce-subject"], sink.only.body == LARGEST) == ("refs/heads/main", True)


def test_only_the_vendors_that_need_it_get_the_larger_limit(serve, sink):
    store = broker("b", "Memory")
    github = github_source("github", {"ref": reference_to(store[0])})
    gateway = serve([github, webhook_source("other", sink.url, eventType="t"), keys(), *store])
    assert gateway.post("/github", from_github(LARGEST), LARGEST).status == 200
    assert gateway.post("/other", {}, LARGEST).outcome == (413, "body_too_large")
    too_large = bytes(25 * MIB + 1)
    assert gateway.post("/github", from_github(too_large), too_large).outcome == (413, "body_too_large")


def test_a_limit_that_the_operator_sets_holds_for_github_too(serve, sink):
    gateway = serve([github_source("github", sink.url), keys()], "--max-body=1KiB")
    assert gateway.post("/github", from_github(bytes(1025)), bytes(1025)).outcome == (413, "body_too_large")


def test_a_form_of_many_pieces_gives_its_payload_unchanged(serve, sink):
    gateway = serve([github_source("github", sink.url), keys()])
    payload = ('{"commits": "' + "100% größer + mehr & " * 20_000 + '", "ref": "main"}').encode()
    form = b"payload=" + quote_plus(payload).encode()
    assert gateway.post("/github", from_github(form) | FORM, form).status == 200
    assert (sink.only.headers["ce-subject"], sink.only.body == payload) == ("main", True)


def test_stalled_bodies_with_made_up_signatures_give_way_to_a_real_delivery(serve, sink, started):
    resources = [github_source("github", sink.url), github_source("other", sink.url), keys()]
    gateway, body = serve(resources, "--max-body=512KiB", "--body-budget=2MiB"), bytes(200 * KIB)
    stalled = started(gateway.connect()).send(request("/other", from_github(b""), body)[:-1])
    eventually(lambda: gateway.metric("gateway_body_bytes") == len(body) - 1)

    assert gateway.post("/github", from_github(body), body).status == 200
    assert stalled.answer().outcome == (503, "overloaded")


def test_uploads_that_stall_at_one_source_do_not_stop_a_slow_delivery_to_another(serve, sink, started):
    resources = [github_source("github", sink.url), github_source("other", sink.url), keys()]
    gateway, body = serve(resources, "--max-body=1MiB", "--body-budget=4MiB"), bytes(MIB)
    delivery = request("/github", from_github(body), body)
    real = started(gateway.connect()).send(delivery[: -MIB // 2])
    eventually(lambda: gateway.metric("gateway_body_bytes") == MIB // 2)
    with ThreadPoolExecutor(4) as senders:
        stalled = [started(gateway.connect()) for _ in range(4)]
        for wire in stalled:
            senders.submit(wire.send, request("/other", from_github(b""), body)[:-1])
        eventually(lambda: gateway.metric("gateway_body_bytes") > MIB)
        assert real.send(delivery[-MIB // 2 :]).answer().status == 200


def test_announcing_a_body_pushes_no_other_out(serve, sink, started):
    gateway = serve([github_source("github", sink.url), keys()], "--max-body=512KiB", "--body-budget=2MiB")
    body = bytes(512 * KIB)
    slow = started(gateway.connect()).send(request("/github", from_github(body), body)[:-1])
    eventually(lambda: gateway.metric("gateway_body_bytes") == len(body) - 1)

    announcement = from_github(b"") | {"content-length": len(body), "expect": "100-continue"}
    assert started(gateway.connect()).post("/github", announcement).status == 100
    assert slow.send(body[-1:]).answer().status == 200


def test_large_deliveries_that_overlap_wait_for_room_and_none_is_refused(serve, sink):
    gateway = serve([github_source("github", sink.url), keys()], "--max-body=1MiB", "--body-budget=4MiB")
    bodies = [bytes([number]) * MIB for number in range(3)]
    with ThreadPoolExecutor(3) as senders:
        answers = senders.map(lambda body: gateway.post("/github", from_github(body), body), bodies)
        assert [answer.status for answer in answers] == [200] * 3
    assert sorted(each.body for each in sink.received) == bodies
    assert gateway.metric("gateway_body_bytes") == 0


def test_large_made_up_bodies_do_not_push_a_small_delivery_out(serve, sink, started):
    gateway = serve([github_source("github", sink.url), keys()], "--max-body=512KiB", "--body-budget=2MiB")
    body = bytes(20 * KIB)
    slow = started(gateway.connect()).send(request("/github", from_github(body), body)[:-1])
    eventually(lambda: gateway.metric("gateway_body_bytes") == len(body) - 1)

    assert gateway.post("/github", from_github(b""), bytes(512 * KIB)).status == 401
    assert slow.send(body[-1:]).answer().status == 200
