"""Header values in Latin-1, as Node writes them: text inside, and the same bytes on the way out."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.broker.message import Message
from gateway.cli.printing import as_json, for_people
from gateway.edge.limits.deduplication import digest_of
from gateway.events import http
from gateway.events.errors import InvalidEvent
from gateway.events.filters.index import FilterIndex
from gateway.stores import records
from gateway.stores.kafka.records import from_kafka, to_kafka
from tests.support.wire import BINARY, latin1, parsed

HEADERS = BINARY | {"ce-subject": latin1("Köln"), "ce-city": "Zürich"}


def decoded(headers=HEADERS):
    return http.decode(headers, b"", 1)


def read_from_kafka(headers):
    return from_kafka(SimpleNamespace(headers=lambda: headers, value=lambda: b""))


def test_each_value_is_read_in_its_own_encoding():
    assert {"subject": "Köln", "city": "Zürich"}.items() <= decoded().attributes.items()


@given(st.sampled_from(["ce-subject", "ce-type", "content-type"]), st.binary(min_size=1, max_size=4))
def test_any_bytes_are_refused_or_else_become_text_and_leave_every_store_as_they_came(name, raw):
    headers = BINARY | {name: parsed(raw)}
    try:
        event = decoded(headers)
    except InvalidEvent:
        assert any(byte < 0x20 or 0x7F <= byte <= 0x9F for byte in raw) or b"\xef" in raw
        return
    assert "".join(event.attributes.values()).encode()
    record = records.pack(event, {})
    assert records.split(record)[0] == headers
    assert Message.validated(read_from_kafka(to_kafka(record).headers)).headers == headers


def test_a_content_type_in_the_forbidden_header_keeps_its_bytes():
    value = latin1("text/plain; name=é")
    assert http.encode(decoded(BINARY | {"ce-datacontenttype": value}))[0] == BINARY | {"content-type": value}


@pytest.mark.parametrize(
    "spec",
    [{"exact": {"subject": "Köln"}}, {"prefix": {"subject": "Kö"}}, {"cesql": "UPPER(subject) = 'KÖLN'"}],
)
def test_a_filter_matches_the_text(spec):
    assert FilterIndex([("trigger", [spec])]).matching(decoded()) == ["trigger"]


def test_the_same_text_in_utf_8_is_a_duplicate():
    assert digest_of("s", "p", decoded()) == digest_of("s", "p", decoded(HEADERS | {"ce-subject": "Köln"}))


def test_a_stamp_leaves_the_other_values_as_they_came():
    stamped = decoded().without(["city"]).with_attributes({"authid": "jörg"})
    assert http.encode(stamped)[0] == BINARY | {"ce-subject": latin1("Köln"), "ce-authid": "jörg"}


def test_a_value_that_replaces_one_in_latin_1_is_in_utf_8():
    assert http.encode(decoded().with_attributes({"subject": "Jörg"}))[0]["ce-subject"] == "Jörg"


def test_a_value_that_is_removed_is_not_sent():
    assert http.encode(decoded().without(["subject", "city"]))[0] == BINARY


def test_forced_structured_mode_has_the_text():
    assert json.loads(http.encode_structured(decoded())[1])["subject"] == "Köln"


def test_forced_binary_mode_has_the_bytes():
    assert http.encode_binary(decoded())[0] == HEADERS


def test_display_prints_the_text():
    assert "  subject: Köln\n" in for_people(decoded())
    assert json.loads(as_json(decoded()))["subject"] == "Köln"


def test_the_stored_form_is_format_1_with_text():
    record = (
        b"\x01\x92\x86\xaece-specversion\xa31.0\xa5ce-id\xa11\xa9ce-source\xa1s\xa7ce-type\xa1t"
        b"\xaace-subject\xa5K\xc3\xb6ln\xaegateway-latin1\xaace-subject\xc4\x00"
    )
    event, _ = records.unpack(record)
    assert http.encode(event)[0]["ce-subject"] == latin1("Köln")
    assert records.pack(event, {}) == record


@pytest.mark.parametrize("text", ["€", "Ã¶"])
def test_a_record_that_wrongly_says_latin_1_keeps_its_text(text):
    record = records.join(BINARY | {"ce-subject": text, "gateway-latin1": "ce-subject ce-absent"}, b"")
    assert Message.validated(record).headers == BINARY | {"ce-subject": text}


def test_a_value_that_a_stream_processor_changed_is_in_utf_8():
    copied = dict(to_kafka(records.pack(decoded(), {})).headers) | {"ce_subject": "Jörg".encode()}
    assert Message.validated(read_from_kafka(list(copied.items()))).headers["ce-subject"] == "Jörg"
