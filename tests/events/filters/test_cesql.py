import json
import re
from functools import partial

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gateway.events import structured
from gateway.events.filters.cesql.expression import Expression
from gateway.events.filters.cesql.functions import compile_like
from gateway.events.filters.dialects import typed_attribute
from tests.support import needs
from tests.support.wire import ATTRIBUTES

# It wants NOT 10 to be a cast error, against the specification's own table of casts.
KNOWN_DEVIATION = "Invalid int cast"


class TckLoader(yaml.SafeLoader):
    pass


TckLoader.add_constructor("tag:yaml.org,2002:timestamp", TckLoader.construct_yaml_str)


def evaluated(text, **attributes):
    event = structured.decode(json.dumps(ATTRIBUTES | attributes).encode())
    try:
        value, error = Expression(text).evaluate(partial(typed_attribute, event))
    except ValueError:
        return None, "parse"
    return value, error and error.kind


def test_the_tck():
    failures, count = [], 0
    for file in sorted(needs.shared("data/cesql-tck").glob("*.yaml")):
        typed, texts = (
            yaml.load(file.read_text(), loader)["tests"] for loader in (TckLoader, yaml.BaseLoader)
        )
        for case, as_text in zip(typed, texts, strict=True):
            count += 1
            value, error = evaluated(
                as_text["expression"], **case.get("event", {}) | case.get("eventOverrides", {})
            )
            expected = value if error == "parse" else case.get("result", value)
            if (type(value), value, error) != (type(expected), expected, case.get("error")):
                failures.append((case["name"], as_text["expression"], value, error))
    assert (count, failures) == (275, [(KNOWN_DEVIATION, "NOT 10", False, None)])


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("FALSE AND TRUE OR TRUE", (False, None)),
        ("id = 'e1' andid = 'e1'", (None, "parse")),
        ("notes = 'x' and order1 = 1", (False, "missingAttribute")),
        ("1 -1", (0, None)),
        ("-2147483648 - 1", (2147483647, None)),
        ("2147483648", (None, "parse")),
        ("INT('1_0')", (0, "cast")),
        ("LENGTH(LEFT('abc', -1))", (0, "functionEvaluation")),
        ("'it''s' = \"it's\"", (True, None)),
        ("NOT " * 101 + "TRUE", (None, "parse")),
        ("(" * 2000 + "1" + ")" * 2000, (1, None)),
        ("1" + " + 1" * 1000, (None, "parse")),
        ("id LIKE '" + "_" * 257 + "'", (None, "parse")),
        ("long LIKE '" + "%a" * 100 + "%b'", (False, None)),
        ("long LIKE '%" + "a_" * 100 + "b%'", (False, "generic")),
        ("CONCAT(long, long)", ("", "generic")),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_the_tck_leaves_open_and_the_bounds(text, outcome):
    assert evaluated(text, long="a" * 16_000) == outcome


@given(st.text("ab%_", max_size=8), st.text("ab", max_size=8))
def test_like_agrees_with_a_regular_expression(pattern, text):
    assert compile_like(pattern)(text) == bool(
        re.fullmatch(pattern.replace("%", ".*").replace("_", "."), text)
    )


WORDS = "id nope 1 0 -2147483648 'a' '1' TRUE NOT - + * / % = < != AND XOR LIKE IN EXISTS ( ) , \\ '"
WORDS += " ABS( SUBSTRING( CONCAT("


@given(st.lists(st.sampled_from(WORDS.split()), max_size=8))
def test_any_text_is_refused_or_gives_a_value(words):
    value, error = evaluated(" ".join(words))
    assert error == "parse" or isinstance(value, str | int)
