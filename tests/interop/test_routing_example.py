"""examples/routing.yaml with its real senders, and `gateway route` against the gateway that runs it."""

import json
import time

import pytest
import stripe

from gateway.cli.printing import as_json
from tests.support import alertmanager
from tests.support.brokers import finished
from tests.support.needs import ROOT
from tests.support.process import run
from tests.support.waiting import eventually
from tests.support.webhooks import JSON, event_in, from_github

pytestmark = pytest.mark.second_tier

REQUESTS = ROOT / "examples" / "requests"


def as_route_shows(received, sink):
    to = sink.url + received.target
    if received.target == "/chat":
        plain = {"datacontenttype": received.headers["content-type"], "data": json.loads(received.body)}
        return {"to": to, "plain": plain}
    return {"to": to, "event": json.loads(as_json(event_in(received)))}


def in_order(deliveries):
    """The gateway makes up a new id for each of Alertmanager's requests."""
    for each in deliveries:
        if each["to"].endswith("/pager"):
            del each["event"]["id"]
    return sorted(deliveries, key=lambda each: json.dumps(each, sort_keys=True))


def test_the_real_senders_are_routed_as_route_says(serve, sink, started, tmp_path):
    text = (ROOT / "examples" / "routing.yaml").read_text()
    file = tmp_path / "routing.yaml"
    file.write_text(text.replace("http://127.0.0.1:8888", sink.url))
    assert file.read_text().count(f'uri: "{sink.url}/') == text.count("uri:")
    gateway = serve(file)

    push, large = ((REQUESTS / name).read_bytes() for name in ("push.json", "payment.json"))
    small = large.replace(b"74900", b"50000").replace(b"evt_1001", b"evt_1002")
    assert gateway.post("/github", from_github(push, secret="only-for-this-example"), push).status == 200
    for body in (large, small):
        signature = stripe.WebhookSignature.generate_signature_header(
            body.decode(), "whsec_only-for-this-example", int(time.time())
        )
        assert gateway.post("/stripe", JSON | {"stripe-signature": signature}, body).status == 200
    # The sink gets the same notification as the gateway, for `route` to be given.
    urls = f"{gateway.url}/alerts", f"{sink.url}/copy"
    fire = started(
        alertmanager.sending_to(urls, "a-token-only-for-this-example", tmp_path, group_interval="1s")
    )
    fire({"labels": {"alertname": "Backlog", "severity": "warning"}})
    eventually(lambda: sink.at("/copy"))
    fire({"labels": {"alertname": "DiskFull", "severity": "critical"}})
    group = eventually(lambda: next((each for each in sink.at("/copy") if b"DiskFull" in each.body), None))
    eventually(lambda: finished(gateway) >= 5)

    assert sorted(each["labels"]["severity"] for each in json.loads(group.body)["alerts"]) == [
        "critical",
        "warning",
    ]
    assert [each.headers["ce-subject"] for each in sink.at("/pager")] == ["DiskFull"]
    assert [each.body for each in sink.at("/finance")] == [large]
    assert [b"ada@" in each.body for each in sink.at("/analytics")] == [False, False]
    assert [json.loads(each.body) for each in sink.at("/chat")] == [
        {"text": "ada pushed to acme/shop: Round the VAT once"}
    ]

    said = []
    for name, body in (("github", push), ("stripe", large), ("stripe", small), ("alerts", group.body)):
        flags = ("--source", name, "-H", "X-GitHub-Event: push", "-d", "@-", "-o", "json")
        result = run("route", "-f", file, *flags, input=body.decode())
        assert result.returncode == 0, result.stderr
        said += (got for trigger in json.loads(result.stdout)["triggers"].values() for got in trigger["gets"])
    delivered = [as_route_shows(each, sink) for each in sink.received if each.target != "/copy"]
    assert in_order(said) == in_order(delivered)
