"""A WebhookSource with TriggerMesh's keys alone."""

import pytest

from tests.support.producers import from_secret
from tests.support.webhooks import FORM, JSON, event_in, keys, webhook_source
from tests.support.wire import BINARY, STRUCTURED, basic, envelope

EVERY_PART = {"from": ["method", "path", "host", "queries", "headers"]}


def shared_resources(sink_url):
    token = {"name": "t", "header": "X-Door", "token": from_secret("token")}
    user = {"eventType": "t", "basicAuthUsername": "u"}
    return [
        webhook_source("any", sink_url, eventType="com.example.ping", path=None),
        webhook_source("named", sink_url, eventType="t", eventSource="/erp", stampIdentity=True),
        webhook_source("inline", sink_url, **user, basicAuthPassword={"value": "p"}),
        webhook_source("stored", sink_url, **user, basicAuthPassword=from_secret("password")),
        webhook_source("absent", sink_url, **user, basicAuthPassword=from_secret("no-such-key")),
        webhook_source(
            "parts",
            sink_url,
            **user,
            basicAuthPassword={"value": "p"},
            credentials={"bearerTokens": [token]},
            eventExtensionAttributes=EVERY_PART,
            path="/parts/",
        ),
        keys(password="p", token="s3cret"),
    ]


def extensions_for(gateway, target="/parts/", headers=None):
    assert gateway.post(target, {"content-length": None} | (headers or {}), login="u:p").status == 204
    attributes = event_in(gateway.sink.only).attributes
    return {name: attributes[name] for name in attributes.keys() - {"specversion", "id", "source", "type"}}


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "GET", "HEAD"])
def test_any_method_on_any_path_becomes_an_event(shared, method):
    assert shared.post("/some/path", {}, b"\xff\x00", method=method).status == 204
    event = event_in(shared.sink.only)
    assert event.attributes.pop("id")
    expected = {"specversion": "1.0", "type": "com.example.ping", "source": "default.any"}
    assert (event.attributes, event.data) == (expected, b"\xff\x00")


def test_two_equal_requests_are_two_events(shared):
    assert [shared.post("/", JSON, b"{}").status for _ in range(2)] == [204, 204]
    assert len(set(shared.sink.ids)) == 2


def test_a_form_is_not_parsed(shared):
    shared.post("/", FORM, b"payload=%7B%7D")
    assert (shared.sink.only.headers["content-type"], shared.sink.only.body) == (
        FORM["content-type"],
        b"payload=%7B%7D",
    )


def test_a_health_check_and_options_are_no_events_but_a_post_to_health_is(shared):
    assert [shared.post("/health", {}, method=method).status for method in ("GET", "OPTIONS")] == [200, 200]
    assert shared.sink.received == []
    assert (shared.post("/health", {}, b"x").status, shared.sink.only.body) == (204, b"x")


@pytest.mark.parametrize(
    "headers", [STRUCTURED, {"content-type": "Application/CloudEvents-batch+json"}, BINARY]
)
def test_a_cloudevent_is_wrapped_like_any_body_and_cannot_pose_as_the_event(shared, headers):
    body = envelope(type="forged", authid="admin")
    assert shared.post("/named", headers, body).status == 204
    event = event_in(shared.sink.only)
    assert (event.attributes["type"], event.attributes["source"], event.data) == ("t", "/erp", body)
    assert (event.attributes["authtype"], "authid" in event.attributes) == ("unauthenticated", False)


def test_a_sinks_refusal_is_no_success(shared):
    shared.sink.answer = lambda _received: 500
    assert shared.post("/", {}).outcome == (502, "sink_failed")


@pytest.mark.parametrize("path", ["/inline", "/stored"])
def test_the_user_and_password_are_checked(shared, path):
    assert [shared.post(path, {}, login=login).status for login in ("u:p", "u:q", "v:p", None)] == [
        204,
        401,
        401,
        401,
    ]


def test_a_missing_password_never_opens_the_source(shared):
    assert [shared.post("/absent", {}, login=login).status for login in ("u:p", "u:", None)] == [
        503,
        503,
        401,
    ]


def test_the_parts_of_a_request_get_triggermeshs_names(shared):
    headers = {"X-GitHub-Event": "push", "Ce-Type": "x", "X-A-Very-Long-Name-Of-A-Header": "1", "Ost": "2"}
    assert extensions_for(shared, "/parts/a%20b?a=1&a=2&B_b=x+y&empty", headers) == {
        "method": "POST",
        "path": "/parts/a b",
        "host": "gateway.test",
        "qa0": "1",
        "qa1": "2",
        "qbb": "x y",
        "qempty": "",
        "hxgithubevent": "push",
        "hcetype": "x",
        "hxaverylongnameofahe": "1",
        "data0": "2",
    }


def test_with_headers_the_sender_may_choose_the_id_and_the_subject(shared):
    extensions = extensions_for(shared, headers={"ce-id": "mine", "ce-subject": "s"})
    assert (shared.sink.ids, extensions.keys()) == (["mine"], {"method", "path", "host", "subject"})


def test_no_credential_cookie_or_signature_becomes_an_extension(shared):
    names = ["Cookie", "X-Door", "X-Gitlab-Token", "X-Hub-Signature", "X-Shopify-Hmac-Sha256", "X-API-Key"]
    headers = dict.fromkeys(
        [*names, "Proxy-Authorization", "aeg-sas-key", "X-Auth", "X-Webhook-Key", "X-BasicAuth"], "s3cret"
    )
    headers |= {"X-Original-Uri": "/parts/?a=1&access_token=s3cret", "X-Event-Key": "kept"}
    headers |= {"Referer": "https://u:s3cret@a.test/", "X-Page": "/#access_token=s3cret", "X-Android": "kept"}
    headers |= {"X-Forwarded-Uri": "/parts/%3Faccess_token%3Ds3cret"}
    query = "access_token=s3cret&key=s3cret&api_key=s3cret&sig=s3cret&Password=s3cret&author=kept"
    extensions = extensions_for(shared, f"/parts/?{query}", headers)
    assert extensions.keys() == {"method", "path", "host", "hxeventkey", "hxandroid", "qauthor"}
    assert not any(secret in repr(shared.sink.only) for secret in ("s3cret", basic("u:p")["authorization"]))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("K%C3%B6ln", "Köln"),
        ("K%F6ln", "Köln"),
        ("100%25", "100%"),
        ("a%0D%0Ax:+y", "a%0D%0Ax: y"),
        ("+a", " a"),
    ],
)
def test_an_awkward_value_in_the_query_arrives_as_text(shared, written, value):
    assert extensions_for(shared, f"/parts/?v={written}")["qv"] == value


def test_a_request_with_more_extensions_than_an_event_can_have_is_told_so(shared):
    answer = shared.post("/parts/?" + "&".join(["a=1"] * 201), {}, login="u:p")
    assert (answer.outcome, "over 200 attributes" in answer.detail) == ((400, "invalid_event"), True)
