import json

import pytest
from playwright.sync_api import expect

from gateway.telemetry.activity import Activity
from tests.rigs.manifests import broker, source, trigger
from tests.support.producers import guarded, user
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually
from tests.support.wire import BINARY, Wire

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"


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


def test_the_page_updates_and_shows_markup_as_text(gateway, sink, page):
    fetched, errors, address = [], [], f"http://127.0.0.1:{gateway.admin_port}/"
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(address)
    orders, refusals = page.locator(".source", has_text="default/orders"), page.locator("#refusals")
    expect(page.locator(".source").first).to_contain_text("--resolve Absent/x=URL")
    expect(refusals).to_have_text("No refusals.")

    with steady_traffic(gateway.port, producers=1, pause=0.05, login="shop:p"):
        expect(orders.locator("figcaption .good")).to_be_visible()
        expect(orders.locator("path.good")).to_have_count(1)
        expect(orders.locator("tr", has_text="shop")).to_contain_text("s ago")
    assert gateway.post("/", BINARY | {"ce-type": MARKUP}, login="shop:p").status == 403
    assert gateway.post(login="idle:wrong").status == 401
    expect(refusals).to_contain_text(MARKUP)
    expect(refusals.locator("tbody tr")).to_have_count(2)
    assert (refusals.locator("img, b").count(), page.title()) == (0, "CloudEvents gateway")

    sink.answer = lambda _: 400
    gateway.post_inside("/default/b")
    expect(page.locator("#triggers td .bad").nth(1)).to_have_text("1")

    page.get_by_label("Search").fill("WRONG_cred")
    expect(refusals.locator("tbody tr")).to_have_count(1)
    expect(refusals).to_contain_text("idle")
    gateway.process.kill()
    expect(page.locator("#alerts")).to_contain_text("does not answer")
    assert (errors, [url for url in fetched if not url.startswith(address)]) == ([], [])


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


def series_at(now):
    activity = Activity(lambda: now)
    for accepted, seconds, at in ((True, 0.001, 1000), (False, 0.003, 1001), (True, 1, 1004.5)):
        activity.add(accepted, seconds, at)
    return activity.series()


def test_activity_is_by_whole_steps():
    last = {name: values[-2:] for name, values in series_at(1005).items()}
    assert last == {"accepted": [0.5, 0], "refused": [0.5, 0], "mean_ms": [2, None], "longest_ms": [3, None]}


def test_activity_ends_after_three_minutes():
    assert not any(series_at(1200)["accepted"])
