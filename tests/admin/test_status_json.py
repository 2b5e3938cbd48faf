import json

import pytest

from tests.rigs.manifests import broker, source, trigger
from tests.support.producers import guarded, user
from tests.support.waiting import eventually
from tests.support.wire import BINARY, Wire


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


def test_a_removed_triggers_command_asks_where_to_replay(gateway, sink):
    sink.answer = lambda _: 400
    gateway.post_inside("/default/b")
    eventually(lambda: gateway.row_of("default/refusing")["parked"])
    gateway.reload(broker("b"))
    (problem,) = eventually(lambda: gateway.status("removed")["problems"])
    assert problem["command"] == "gateway parked replay --trigger default/refusing --to NAMESPACE/NAME"
