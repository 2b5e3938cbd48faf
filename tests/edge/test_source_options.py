"""A token in any header, `successStatus` and `corsAllowOrigin`, on a CloudEventsSource."""

import pytest

from tests.rigs.manifests import source
from tests.support.producers import bearer, from_secret, guarded
from tests.support.wire import BATCH, BINARY, batch_of

TOKENS = [
    {"name": "keyed", "header": "X-Api-Key", "token": from_secret("keyed")},
    {"name": "keyed", "header": "Authorization", "token": from_secret("keyed")},
    {"name": "plain", "token": from_secret("plain")},
]
PREFLIGHT = {"origin": "https://shop.example", "access-control-request-method": "POST"}


def shared_resources(sink_url):
    secrets = {"keyed": "k3y", "plain": "pl4in"}
    options = {"stampIdentity": True, "corsAllowOrigin": "HTTPS://Shop.example:443/"}
    return [
        *guarded(sink_url, {"bearerTokens": TOKENS}, secrets, path="/", **options),
        *source("fixed", sink_url, path="/fixed", successStatus=204, deduplication={}),
    ]


@pytest.mark.parametrize(
    ("target", "headers", "producer"),
    [
        ("/", {"x-api-key": "k3y"}, "keyed"),
        ("/", {"authorization": "k3y"}, "keyed"),
        ("/", {"authorization": "Token k3y"}, "keyed"),
        ("/", {"x-api-key": "k3y", "authorization": "Bearer for-a-proxy"}, "keyed"),
        ("/", {"x-api-key": "for-a-proxy", "authorization": "Bearer pl4in"}, "plain"),
        ("/?access_token=pl4in", {}, "plain"),
    ],
)
def test_a_token_logs_in_from_its_own_header_and_is_not_forwarded(shared, target, headers, producer):
    assert shared.post(target, BINARY | headers).status == 202
    assert (shared.sink.only.headers["ce-authid"], "k3y" in repr(shared.sink.only)) == (producer, False)


@pytest.mark.parametrize(
    ("target", "headers"),
    [("/?access_token=k3y", {}), ("/?access_token=x-api-key:k3y", {}), ("/", {"x-api-key": "pl4in"})],
)
def test_a_token_that_has_logged_in_does_not_count_elsewhere(shared, target, headers):
    assert [shared.post("/", each).status for each in (BINARY | {"x-api-key": "k3y"}, bearer("pl4in"))] == [
        202,
        202,
    ]
    assert shared.post(target, BINARY | headers).outcome == (401, "wrong_credentials")


def test_guesses_at_a_token_in_a_header_are_limited(shared):
    statuses = [shared.post("/", {"x-api-key": f"guess{n}"}, client="127.0.0.9").status for n in range(21)]
    assert statuses == [401] * 20 + [429]


def test_a_request_with_no_token_is_told_each_place(shared):
    assert "a token in x-api-key, or a token in authorization, or a Bearer token" in shared.post().detail


def test_the_success_status_holds_for_an_event_a_duplicate_and_a_batch(shared):
    answers = [shared.post("/fixed"), shared.post("/fixed"), shared.post("/fixed", BATCH, batch_of(1, 2))]
    assert ([answer.status for answer in answers], shared.sink.ids) == ([204] * 3, ["e1", "1", "2"])


def test_the_success_status_hides_no_failure(shared):
    shared.sink.answer = lambda _received: 500
    assert shared.post("/fixed", BINARY | {"ce-id": "failing"}).status == 502


@pytest.mark.parametrize(
    ("target", "headers", "method", "status"),
    [
        ("/?access_token=pl4in", BINARY, "POST", 202),
        ("/", BINARY, "POST", 401),
        ("/", {}, "GET", 405),
        ("/", PREFLIGHT, "OPTIONS", 204),
        ("/", {"webhook-request-origin": "grid.example"}, "OPTIONS", 200),
    ],
)
def test_every_response_names_the_allowed_origin_once(shared, target, headers, method, status):
    answer = shared.post(target, headers, method=method)
    assert (answer.status, answer.headers.get_all("access-control-allow-origin")) == (
        status,
        ["https://shop.example"],
    )


def test_without_an_allowed_origin_a_preflight_is_granted_nothing(shared):
    answer = shared.post("/fixed", PREFLIGHT, method="OPTIONS")
    assert [name for name in answer.headers if name.startswith("Access-Control")] == []
