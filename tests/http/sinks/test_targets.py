"""A CloudEventsTarget's credentials, at a real process."""

import base64
import json
import ssl

import pytest
import standardwebhooks
import trustme

from tests.rigs.manifests import broker, resource, source, trigger
from tests.support.producers import from_secret
from tests.support.sink import RecordingSink
from tests.support.targets import BASIC, BEARER, SIGNATURE, target, to
from tests.support.waiting import eventually
from tests.support.webhooks import event_in, keys
from tests.support.wire import BATCH, BINARY, basic, batch_of

SECRETS = {"password": "p4ss:wörd\n", "token": "t0ken-of-the-partner\n", "signing": f"whsec_{'A' * 32}"}
BEARER_VALUE = "Bearer t0ken-of-the-partner"
CREDENTIALS = {
    "basic": BASIC,
    "bearer": BEARER,
    "keyed": {"bearerToken": {"token": from_secret("token"), "header": "X-Api-Key"}},
    "signed": SIGNATURE | BEARER,
    "missing": BEARER | {"signature": {"secret": from_secret("absent")}},
}


def shared_resources(sink_url):
    targets = {name: target(name, sink_url, each, path=f"/{name}") for name, each in CREDENTIALS.items()}
    sources = [each for name in targets for each in source(name, to(targets[name]), path=f"/{name}")]
    channel = resource("messaging.knative.dev/v1", "Channel", "c")
    spec = {"channel": to(channel)["ref"], "subscriber": to(targets["basic"]), "reply": to(targets["bearer"])}
    spec["delivery"] = {"retry": 0, "deadLetterSink": to(targets["keyed"])}
    subscription = resource("messaging.knative.dev/v1", "Subscription", "s", spec=spec)
    retried = trigger("t", "b", to(targets["signed"]), delivery={"retry": 1, "backoffDelay": "PT0.01S"})
    return [*targets.values(), *sources, channel, subscription, *broker("b"), retried, keys(**SECRETS)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("basic", basic("shop:p4ss:wörd")),
        ("bearer", {"authorization": BEARER_VALUE}),
        ("keyed", {"x-api-key": "t0ken-of-the-partner"}),
    ],
)
def test_a_sink_gets_its_targets_credentials_and_not_the_producers(shared, name, expected):
    assert shared.post(f"/{name}", login="producer:pw").status == 202
    received = shared.sink.only
    credentials = {
        key: received.headers[key] for key in received.headers.keys() & {"authorization", "x-api-key"}
    }
    assert (received.target, credentials) == (f"/{name}", expected)


def test_with_one_secret_missing_nothing_is_sent(shared):
    assert (shared.post("/missing").outcome, shared.sink.received) == ((503, "source_not_ready"), [])


@pytest.mark.parametrize("data", [b'{"n": 1.10}', b"\x00\xff", b""], ids=["JSON", "bytes", "none"])
def test_a_signed_delivery_verifies_with_the_standardwebhooks_package(shared, data):
    headers = BINARY | {"content-type": "application/json", "traceparent": "00-1"}
    assert shared.post("/signed", headers, data).status == 202
    received = shared.sink.only
    envelope = standardwebhooks.Webhook(SECRETS["signing"]).verify(received.body, received.headers)
    assert (envelope["id"], event_in(received).data) == ("e1", data)
    assert (received.headers["authorization"], received.headers["traceparent"]) == (BEARER_VALUE, "00-1")
    assert [name for name in received.headers if name.startswith("ce-")] == []


@pytest.mark.parametrize(
    ("headers", "data", "members"),
    [
        ({"ce-subject": "K%C3%B6ln", "ce-load": "80%"}, b"", {"subject": "Köln", "load": "80%"}),
        ({"content-type": "text/plain"}, "Köln\n".encode(), {"data": "Köln\n"}),
        ({"content-type": "text/plain"}, b"K\xf6ln", {"data_base64": "S/Zsbg=="}),
        ({"ce-specversion": "0.3"}, b"\0", {"data": "AA==", "datacontentencoding": "base64"}),
    ],
    ids=["percent-encoded", "text", "text that is not UTF-8", "version 0.3"],
)
def test_a_signed_envelope_means_what_the_binary_event_meant(shared, headers, data, members):
    assert shared.post("/signed", BINARY | headers, data).status == 202
    assert members.items() <= json.loads(shared.sink.only.body).items()
    assert event_in(shared.sink.only).data == data


def test_each_event_of_a_batch_is_signed_under_an_id_of_its_own(shared):
    assert shared.post("/signed", BATCH, batch_of(1, 2)).status == 202
    verify = standardwebhooks.Webhook(SECRETS["signing"]).verify
    assert [verify(each.body, each.headers)["id"] for each in shared.sink.received] == ["1", "2"]
    assert len({each.headers["webhook-id"] for each in shared.sink.received}) == 2


@pytest.mark.parametrize("status", [503, 401])
def test_a_triggers_retry_is_signed_under_the_same_id(shared, status):
    shared.sink.answer = lambda _received: status if len(shared.sink.received) == 1 else 202
    assert shared.post_inside("/default/b").status == 202
    shared.sink.wait_for(2)
    first, second = shared.sink.received
    standardwebhooks.Webhook(SECRETS["signing"]).verify(second.body, second.headers)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]


def test_a_subscriber_and_its_reply_each_get_their_own_credentials(shared):
    shared.sink.answer = lambda got: (
        (200, BINARY | {"ce-id": "reply"}, b"") if got.target == "/basic" else 202
    )
    assert shared.post_inside("/default/c").status == 202
    shared.sink.wait_for(2)
    seen = [(each.id, each.headers["authorization"]) for each in shared.sink.received]
    assert seen == [("e1", basic("shop:p4ss:wörd")["authorization"]), ("reply", BEARER_VALUE)]


@pytest.mark.parametrize(
    ("status", "error", "is_kept"),
    [
        (400, "the order has no lines", True),
        (400, "x" * 740 + basic("shop:p4ss:wörd")["authorization"], False),
        (400, "wrong password p4ss:wörd", False),
        (401, base64.b32encode("p4ss:wörd".encode()).decode(), False),
    ],
    ids=["harmless", "cut inside the header", "the password", "any 401"],
)
def test_an_error_that_may_repeat_a_credential_stays_out_of_the_dead_letter(shared, status, error, is_kept):
    shared.sink.answer = lambda got: (status, {}, error.encode()) if got.target == "/basic" else 202
    assert shared.post_inside("/default/c").status == 202
    shared.sink.wait_for(2)
    (letter,) = shared.sink.at("/keyed")
    assert (letter.headers["x-api-key"], "authorization" in letter.headers) == ("t0ken-of-the-partner", False)
    told = base64.b64decode(letter.headers["ce-knativeerrordata"]).decode()
    assert told == (error if is_kept else f"the answer was {status}")


def test_no_credential_is_in_the_log_the_page_the_metrics_or_a_refusal(shared):
    shared.sink.answer = lambda got: (401, {}, repr(got.headers).encode())
    refusals = [shared.post(f"/{name}").body.decode() for name in CREDENTIALS]
    shared.post_inside("/default/c")
    parked = eventually(shared.parked_events)
    shown = [*refusals, json.dumps([parked, shared.status()]), repr(shared.samples()), shared.log.read_text()]
    secrets = ["t0ken", "p4ss", "AAAA", basic("shop:p4ss:wörd")["authorization"][6:]]
    assert [secret for secret in secrets if secret in "".join(shown)] == []


def test_a_rotation_closes_no_connection_and_resets_no_attempts(serve, sink):
    partner, letters = target("partner", sink.url, BEARER), f"{sink.url}/dead"
    delivery = {"retry": 2, "backoffDelay": "PT0.01S", "deadLetterSink": {"uri": letters}}
    resources = [partner, *broker("b"), trigger("t", "b", to(partner), delivery=delivery)]
    gateway = serve([*resources, keys(token="old")])

    def answer(received):
        if len(sink.received) == 2:
            # The second attempt is in flight for the whole of the rotation.
            gateway.reload([*resources, keys(token="new")])
        return 202 if received.target == "/dead" else 503

    sink.answer = answer
    assert gateway.post_inside("/default/b").status == 202
    eventually(lambda: sink.at("/dead"))
    attempts = sink.at("/")
    assert [each.headers["authorization"] for each in attempts] == ["Bearer old", "Bearer old", "Bearer new"]
    assert len({each.client_port for each in attempts}) == 1


def test_a_trigger_keeps_its_events_while_the_secret_is_gone(serve, sink):
    partner = target("partner", sink.url, BEARER)
    resources = [partner, *broker("b"), trigger("t", "b", to(partner))]
    gateway = serve([*resources, keys(token="old")])
    gateway.reload(resources)
    assert gateway.post_inside("/default/b").status == 202
    gateway.reload([*resources, keys(token="new")])
    sink.wait_for(1)
    assert sink.only.headers["authorization"] == "Bearer new"


def test_an_exported_target_that_runs_here_stops_when_its_secret_goes(serve, sink):
    partner = target("partner", sink.url, BEARER) | {"status": {"address": {"url": f"{sink.url}/adapter"}}}
    resources = [partner, *source("s", to(partner))]
    gateway = serve([*resources, keys(token="old")])
    gateway.reload(resources)
    gateway.reload([*resources, *source("other", sink.url, path="/other")])
    assert (gateway.post().status, sink.received) == (503, [])


def test_a_target_trusts_its_own_authority(serve, started):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    sink = started(RecordingSink(tls=tls))
    trusting = target("trusting", sink.url, BEARER, CACerts=authority.cert_pem.bytes().decode())
    doubting = target("doubting", sink.url, BEARER)
    sources = [*source("a", to(trusting), path="/a"), *source("b", to(doubting), path="/b")]
    gateway = serve([trusting, doubting, *sources, keys(**SECRETS)])
    assert ([gateway.post(path).status for path in ("/a", "/b")], len(sink.received)) == ([202, 503], 1)
