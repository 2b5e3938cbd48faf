import json

import pytest

from tests.rigs.manifests import broker, source, trigger
from tests.support.producers import bearer, from_secret, guarded, user
from tests.support.waiting import eventually
from tests.support.webhooks import keys, signed_with, webhook_source
from tests.support.wire import BATCH, BINARY, Wire, envelope


@pytest.fixture
def gateway(serve, sink):
    shop = user("shop", allow=[{"prefix": {"type": "lab."}}], quota="100000/day")
    unresolved = source(
        "broken", {"ref": {"apiVersion": "a.test/v1", "kind": "Absent", "name": "x"}}, path="/broken"
    )
    resources = guarded(
        sink.url.replace("//", "//me:s3cret@"), {"basicAuths": [shop, user("idle")]}, name="orders"
    )
    return serve([*resources, *unresolved, *broker("b"), trigger("refusing", "b", f"{sink.url}/refuses")])


def test_the_json_has_the_same_and_no_payload_or_secret(gateway):
    gateway.post("/?s3cret", body=b"s3cret", login="shop:p")
    gateway.post("/", BINARY | {"ce-type": "other", "ce-subject": "s3cret"}, b"s3cret", login="shop:p")
    for _ in range(50):
        gateway.post(login="s3cret:s3cret")
    text = gateway.admin("/status.json").body
    assert b"s3cret" not in text
    status = json.loads(text)
    assert [(row["producer"], row["reason"], row["count"]) for row in status["refusals"]] == [
        (None, "wrong_credentials", 50),
        ("shop", "not_allowed", 1),
    ]
    shop, idle = next(each for each in status["sources"] if each["name"] == "default/orders")["producers"]
    assert (shop["requests"], shop["events"], shop["quota"]["size"], idle["last_login"]) == (
        2,
        1,
        100_000,
        None,
    )

    gateway.file.write_text("kind: [")
    eventually(lambda: "not in force" in "".join(gateway.status()["alerts"]))


def test_it_is_for_loopback_callers_and_names_only(gateway):
    for path in ("/", "/status.json", "/status.js"):
        statuses = [
            gateway.admin(path, headers={"host": host}).status
            for host in ("localhost:1", "[::1]:2", "rebound.example")
        ]
        with Wire(gateway.admin_port, client="127.0.0.6") as wire:
            statuses.append(wire.post(path, {"host": "localhost"}, method="GET").status)
        assert statuses == [200, 200, 403, 403]
    assert gateway.admin("/status.json", method="POST").status == 405


def test_a_failure_is_forgotten_when_its_address_is_corrected(serve, sink):
    def resources(path):
        url = sink.url + path
        return [*source("s", url), *broker("b"), trigger("t", "b", url, delivery={"retry": 0})]

    def states():
        return sorted((each["name"], each["state"]) for each in gateway.status()["problems"])

    sink.answer = lambda _: 500
    gateway = serve(resources("/wrong"))
    gateway.post()
    gateway.post_inside("/default/b")
    eventually(
        lambda: states() == [("default/s", "failing"), ("default/t", "failing"), ("default/t", "parked")]
    )
    gateway.reload(resources("/right"))
    assert states() == [("default/t", "parked")]


def test_refusals_share_a_row_unless_their_causes_differ(gateway):
    for index in range(3):
        batch = [envelope(type="lab.ping")] * index + [envelope(type="other")]
        gateway.post("/", BATCH, b"[%b]" % b",".join(batch), login="shop:p")
    for password in ("wrong", "p\n"):
        gateway.post(login=f"shop:{password}")
    rows = [(row["reason"], row["count"]) for row in gateway.status()["refusals"]]
    assert rows == [("wrong_credentials", 1), ("wrong_credentials", 1), ("not_allowed", 3)]


def test_failed_logins_need_attention_unless_they_may_be_a_strangers(serve, sink):
    def resources(token):
        credentials = {"bearerTokens": [{"name": "shop", "token": from_secret("token")}]}
        return guarded(sink.url, credentials, {"token": token})

    def states_after(*requests):
        for headers in requests:
            gateway.post("/", headers)
        return [each["state"] for each in gateway.status()["problems"]]

    right, wrong, scanner = bearer("r" * 32), bearer("w" * 32), {}
    gateway = serve(resources("r" * 32))
    assert states_after(*[scanner] * 5) == []
    assert states_after(BINARY) == ["refusing"]
    assert states_after(right, *[wrong] * 4) == []
    assert states_after(wrong) == ["refusing"]
    gateway.reload(resources("w" * 32))
    assert states_after() == []


def test_a_webhook_that_is_refused_is_named_by_the_id_that_it_claims_to_have_signed(serve, sink):
    hook = webhook_source("hook", sink.url, eventType="t", credentials=signed_with("secret"))
    gateway = serve([hook, keys(secret="whsec_" + "A" * 32)])
    gateway.post("/hook", {"webhook-id": "msg_1", "webhook-timestamp": "1", "webhook-signature": "v1,AAAA"})
    assert gateway.story_of("msg_1")["requests"][0]["reason"] == "wrong_credentials"


def test_a_removed_triggers_command_asks_where_to_replay(gateway, sink):
    sink.answer = lambda _: 400
    gateway.post_inside("/default/b")
    eventually(lambda: gateway.row_of("default/refusing")["parked"])
    gateway.reload(broker("b"))
    (problem,) = eventually(lambda: gateway.status("removed")["problems"])
    assert problem["command"] == "gateway parked replay --trigger default/refusing --to NAMESPACE/NAME"
