import json

import pytest

from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.filters import Filter
from gateway.events import http
from gateway.events.filters.dialects import DIALECTS, compile_all
from gateway.events.filters.inspection import Inspection
from tests.rigs.manifests import broker, trigger
from tests.support.plans import resolved
from tests.support.wire import BINARY, STRUCTURED, envelope

FROM_HEADERS = http.decode(
    BINARY | {"ce-subject": "K%C3%B6ln", "ce-n": "7", "content-type": "Text/Plain; a=b"}, b"", 1
)
FROM_ENVELOPE = http.decode(STRUCTURED, envelope(subject="K%C3%B6ln", n=7), 1)


@pytest.mark.parametrize(
    ("spec", "in_headers", "in_envelope"),
    [
        ({}, True, True),
        ({"filter": {}, "filters": []}, True, True),
        ({"filter": {"attributes": {"type": "lab.ping", "N": "7"}}}, True, True),
        ({"filter": {"attributes": {"type": "lab.PING"}}}, False, False),
        ({"filter": {"attributes": {"subject": ""}}}, True, True),
        ({"filter": {"attributes": {"absent": ""}}}, False, False),
        (
            {"filter": {"attributes": {"type": "other"}}, "filters": [{"prefix": {"type": "lab."}}]},
            True,
            True,
        ),
        ({"filters": [{"suffix": {"type": ".ping"}}, {"exact": {"id": "other"}}]}, False, False),
        (
            {"filters": [{"any": [{"exact": {"id": "x"}}, {"all": [{"not": {"exact": {"absent": "x"}}}]}]}]},
            True,
            True,
        ),
        ({"filters": [{"exact": {"subject": "K%C3%B6ln"}}]}, True, True),
        ({"filters": [{"exact": {"subject": "Köln"}}]}, True, False),
        ({"filters": [{"exact": {"datamediatype": "text/plain"}}]}, True, False),
        ({"filters": [{"cesql": "subject = 'Köln'"}]}, True, False),
        ({"filters": [{"sql": "n + 1 = 8"}]}, True, True),
        ({"filters": [{"cesql": "absent = 1 OR TRUE"}]}, False, False),
        ({"filters": [{"cesql": "1"}]}, False, False),
    ],
)
def test_what_a_filter_matches(spec, in_headers, in_envelope):
    (plan,) = resolved([*broker("b"), trigger("t", "b", "http://a.test", **spec)]).plan.brokers[0].triggers
    matches = compile_all(plan.filters)
    assert [matches(Inspection(each)) for each in (FROM_HEADERS, FROM_ENVELOPE)] == [in_headers, in_envelope]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"filter": {"atributes": {"type": "a"}}}, "did you mean 'attributes'?"),
        (
            {"filters": [{}]},
            "exactly one of exact, prefix, suffix, all, any, not, cesql and data, with a value",
        ),
        ({"filters": [{"exact": None}]}, "exactly one of"),
        ({"filters": [{"exact": {"a": "b"}, "prefix": {"a": "b"}}]}, "exactly one of"),
        ({"filters": [{"not": {"all": [{"exakt": {"a": "b"}}]}}]}, "did you mean 'exact'?"),
        ({"filters": [json.loads('{"not":' * 25 + '{"exact": {"a": "b"}}' + "}" * 25)]}, "nests over 20"),
        ({"filters": [{"any": []}]}, "at least one entry"),
        ({"filters": [{"prefix": {"type": ""}}]}, "cannot be empty"),
        ({"filters": [{"exact": {"ce-type": "a"}}]}, "letters and digits"),
        ({"filters": [{"cesql": "type = "}]}, "ends too early"),
        ({"filters": [{"cesql": "data.amount > 500"}]}, "use a `data` filter"),
        ({"filters": [{"cesql": "LOWR(type) = 'a'"}]}, "does not exist: LOWR"),
    ],
)
def test_a_misspelt_or_empty_filter_is_an_error(spec, message):
    with pytest.raises(InvalidManifest) as caught:
        parse(trigger("t", "b", "http://a.test", **spec))
    assert message in str(caught.value)


def test_the_keys_of_a_filter_are_the_dialects_and_one_synonym():
    assert {field.alias for field in Filter.model_fields.values()} == {*DIALECTS, "sql"}
