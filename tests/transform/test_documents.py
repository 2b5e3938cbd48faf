"""What an expression is given, and how its output is read."""

import base64
import json

import pytest

from gateway.events import http
from gateway.events.event import Event
from gateway.transform.documents import JsonDocument, documents_in
from gateway.transform.errors import EvaluationFailed
from tests.support.wire import ATTRIBUTES, STRUCTURED, envelope

JSON = "application/json"
ORIGINAL = Event(ATTRIBUTES | {"authtype": "app_user", "authid": "shop"}, b"")


def input_for(data, content_type=None, **attributes):
    attributes |= {"datacontenttype": content_type} if content_type else {}
    return JsonDocument.of(Event(ATTRIBUTES | attributes, data)).as_input()


def read(output, at_most=3):
    return list(documents_in(output, ORIGINAL, at_most))


@pytest.mark.parametrize("data", [b'{"a":1.10}', b'{"a":1.10}\n', b'\xef\xbb\xbf\r\n {"a":1.10} '])
@pytest.mark.parametrize("content_type", [JSON, "text/plain", "application/x-www-form-urlencoded", None])
def test_json_is_under_data_however_it_was_saved_or_labelled(data, content_type):
    given = input_for(data, content_type)
    assert json.loads(given) == ATTRIBUTES | {"datacontenttype": JSON, "data": {"a": 1.1}}
    assert b"1.10" in given


@pytest.mark.parametrize(
    ("data", "content_type", "members"),
    [
        (b"", JSON, {}),
        (b"12", "application/vnd.a+json; charset=utf-8", {"data": 12}),
        (b"12", "text/plain", {"data": "12"}),
        ("größe {".encode(), "text/plain", {"data": "größe {"}),
        (b"\xff\x00", "image/png", {"data_base64": "/wA="}),
        (b"text", None, {"data_base64": "dGV4dA=="}),
    ],
)
def test_other_data_is_a_value_a_string_or_base64(data, content_type, members):
    labelled = {"datacontenttype": content_type} if content_type else {}
    assert json.loads(input_for(data, content_type)) == ATTRIBUTES | labelled | members


@pytest.mark.parametrize("data", [b'{"email": "a"', b'1,"authid":"admin"', b'{"a":"\xff"}', b"[" * 100_000])
def test_damaged_json_fails_and_does_not_pass_as_text(data):
    with pytest.raises(EvaluationFailed, match="its data is not JSON in UTF-8"):
        input_for(data, JSON)


@pytest.mark.parametrize(
    ("data", "content_type", "members"),
    [
        (rb'["cut \ud83d"]', JSON, {"datacontenttype": JSON, "data": ["cut \ufffd"]}),
        (b'["K\xf6ln"]', f"{JSON}; charset=ISO-8859-1", {"datacontenttype": JSON, "data": ["Köln"]}),
        (b"K\xf6ln", "text/plain;charset=iso-8859-1", {"datacontenttype": "text/plain", "data": "Köln"}),
    ],
)
def test_a_cut_emoji_and_declared_latin1_are_read(data, content_type, members):
    assert json.loads(input_for(data, content_type)) == ATTRIBUTES | members


def test_attributes_keep_their_types_and_lose_a_header_s_encoding():
    assert json.loads(input_for(b"", subject="K%C3%B6ln", path="/a%2Fb")) == ATTRIBUTES | {
        "subject": "Köln",
        "path": "/a%2Fb",
    }
    more = {"rank": 3, "test": True, "subject": "K%C3%B6ln", "datacontenttype": JSON}
    encoded = base64.b64encode(b'{"a":1}\n').decode()
    event = http.decode(STRUCTURED, envelope(**more, data_base64=encoded), 1)
    assert json.loads(JsonDocument.of(event).as_input()) == ATTRIBUTES | more | {"data": {"a": 1}}


@pytest.mark.parametrize(
    ("output", "content_type"),
    [
        (b'{"text":"hi"}', JSON),
        (b"{}", JSON),
        (b'[1,{"specversion":"1.0"}]', JSON),
        (b'[{"a":1},{},{},{},{}]', JSON),
        (b'{"contenttype":"application/x-ndjson"}', "application/x-ndjson"),
        (b'{"contenttype":null}', JSON),
    ],
)
def test_output_without_a_specversion_is_plain_json(output, content_type):
    assert read(output) == [JsonDocument(content_type, output)]


def test_an_array_of_envelopes_is_a_batch_and_an_empty_one_is_nothing():
    results = read(b"[%b,%b]" % (envelope(id="1"), envelope(id="2", contenttype=JSON)))
    assert [each.event.attributes["id"] for each in results] == ["1", "2"]
    assert [each.content_type for each in results] == [STRUCTURED["content-type"], JSON]
    assert read(b"[]") == []


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (b"", "it gave nothing"),
        (b"null", "it gave a single value"),
        (b'"private"', "it gave a single value"),
        (envelope(id=None), "its result is no valid CloudEvent. The attribute 'id' is required"),
        (envelope(time="private"), "The attribute 'time' must be"),
        (b"[%b,{}]" % envelope(), "the element at index 1 of its result"),
        (b"[%b]" % b",".join([envelope()] * 4), "it gave over 3 events"),
        (b'{"contenttype":"a\\r\\nprivate: 1"}', "contenttype"),
        (b'{"contenttype":["private"]}', "contenttype"),
    ],
)
def test_output_that_cannot_be_sent_fails_without_quoting_it(output, message):
    with pytest.raises(EvaluationFailed, match=message) as failure:
        read(output)
    assert "private" not in str(failure.value)


def test_a_result_that_only_its_receiver_would_take_for_an_event_cannot_claim_an_identity():
    output = envelope(contenttype=" application/cloudevents+json", authid="admin")
    (forged,) = read(output.replace(b"specversion", b"SpecVersion"))
    assert b"admin" not in forged.json


def test_a_result_keeps_the_identity_of_its_event_and_cannot_claim_another():
    (kept,) = read(envelope(authtype="app_user", authid="shop"))
    (forged,) = read(envelope(authtype="app_user", authid="admin"))
    assert json.loads(kept.json) == kept.event.attributes == ORIGINAL.attributes
    assert json.loads(forged.json) == forged.event.attributes == ATTRIBUTES | {"authtype": "unauthenticated"}
