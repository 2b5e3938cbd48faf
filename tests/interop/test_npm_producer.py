"""The npm package `cloudevents` as a producer."""

import json

import pytest

from tests.rigs.manifests import source
from tests.support import peers
from tests.support.process import start_gateway
from tests.support.sink import RecordingSink
from tests.support.wire import ATTRIBUTES, latin1

pytestmark = pytest.mark.second_tier

MODES = ("binary", "structured")
CASES = {
    "plain": {"count": 7, "urgent": True},
    "city": {"subject": "Köln"},
    "millis": {"millis": 1_900_000_000_000},
    "both": {"subject": "Köln", "millis": -1_900_000_000_000},
}


@pytest.fixture(scope="module")
def received(tmp_path_factory):
    """What the sink got for each mode and case. The SDK sends them all in one run."""
    sent = [(mode, case) for mode in MODES for case in CASES]
    events = [
        {"mode": mode, "attributes": ATTRIBUTES | CASES[case] | {"data": {"n": 1}}} for mode, case in sent
    ]
    with (
        RecordingSink() as sink,
        start_gateway(tmp_path_factory.mktemp("npm"), source("s", sink.url)) as gateway,
    ):
        refusals = peers.ask("npm_producer.cjs", {"url": gateway.url, "events": events})
    assert refusals == [""] * len(sent)
    return dict(zip(sent, sink.received, strict=True))


@pytest.mark.parametrize("mode", MODES)
def test_an_event_arrives_with_its_extensions_and_data(received, mode):
    event = received[mode, "plain"]
    assert (event.headers["ce-count"], event.headers["ce-urgent"], event.body) == ("7", "true", b'{"n":1}')


def test_a_subject_in_binary_mode_arrives_in_the_latin_1_that_node_wrote(received):
    assert received["binary", "city"].headers["ce-subject"] == latin1("Köln")


def test_a_subject_in_structured_mode_arrives_as_text(received):
    assert json.loads(received["structured", "city"].body)["subject"] == "Köln"


@pytest.mark.parametrize("mode", MODES)
def test_a_large_integer_arrives_as_its_digits(received, mode):
    assert received[mode, "millis"].headers["ce-millis"] == "1900000000000"


def test_a_large_integer_that_stays_in_an_envelope_is_a_string(received):
    assert json.loads(received["structured", "both"].body)["millis"] == "-1900000000000"
