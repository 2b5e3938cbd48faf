"""Compiles filters, in the dialects of the CloudEvents Subscriptions API, to predicates on events."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

import msgspec

from gateway.events import media_types
from gateway.events.event import Event
from gateway.events.filters.cesql.values import MAX_STRING_LENGTH, Value

FilterData = Mapping[str, Any]
Predicate = Callable[[Event], bool]

OLDER_NAMES = ("datamediatype", "schemaurl")
"""Names that a filter may use for attributes that CloudEvents 1.0 renamed."""


def compile_all(filters: Iterable[FilterData]) -> Predicate:
    """Return a predicate that holds if every one of the filters matches."""
    return _every([compile_filter(each) for each in filters])


def compile_filter(spec: FilterData) -> Predicate:
    """Compile one filter, which maps the name of its dialect to that dialect's operand."""
    ((dialect, operand),) = spec.items()
    return DIALECTS[dialect](operand)


def _compile_any(filters: Iterable[FilterData]) -> Predicate:
    tests = [compile_filter(each) for each in filters]
    return lambda event: any(test(event) for test in tests)


def _compile_not(spec: FilterData) -> Predicate:
    test = compile_filter(spec)
    return lambda event: not test(event)


def _compile_comparisons(compare: Callable[[str, str], bool], wanted: Mapping[str, str]) -> Predicate:
    return _every([_comparison(compare, name, value) for name, value in wanted.items()])


@lru_cache(maxsize=1024)
def compile_cesql(text: str) -> Predicate:
    """Compile an expression, which matches only if it gives true without an error. Raises ValueError."""
    # Imported here, so that a gateway with no such filter neither loads lark nor builds the parser.
    from gateway.events.filters.cesql.expression import Expression

    expression = Expression(text)
    if expression.unknown_functions:
        raise ValueError(f"calls a function that does not exist: {expression.unknown_functions[0]}")

    def test(event: Event) -> bool:
        value, error = expression.evaluate(partial(typed_attribute, event))
        return value is True and error is None

    return test


DIALECTS: dict[str, Callable[[Any], Predicate]] = {
    "exact": partial(_compile_comparisons, operator.eq),
    "prefix": partial(_compile_comparisons, str.startswith),
    "suffix": partial(_compile_comparisons, str.endswith),
    "all": compile_all,
    "any": _compile_any,
    "not": _compile_not,
    "cesql": compile_cesql,
}
"""The compiler of each dialect's operand, by the dialect's key in a filter."""


def typed_attribute(event: Event, name: str) -> Value | None:
    """Return an attribute for CloudEvents SQL: with its JSON type, or percent-decoded from a header."""
    text = event.attributes.get(name)
    if text is None:
        return None
    if event.envelope is None:
        return percent_decoded(text)
    raw = event.envelope.get(name, text)
    # Only a short text can be that of a boolean or an integer.
    return text if isinstance(raw, str) or len(text) > 11 else msgspec.json.decode(raw)


def _every(tests: list[Predicate]) -> Predicate:
    return tests[0] if len(tests) == 1 else lambda event: all(test(event) for test in tests)


def _comparison(compare: Callable[[str, str], bool], name: str, wanted: str) -> Predicate:
    def test(event: Event) -> bool:
        text = event.attributes.get(name)
        if text is None and (text := _by_older_name(event, name)) is None:
            return False
        # SDKs disagree on whether a header is percent-encoded, so either reading may match.
        return compare(text, wanted) or (event.envelope is None and compare(percent_decoded(text), wanted))

    return test


def percent_decoded(text: str) -> str:
    """Return the text percent-decoded, or as it is if it is too long or would not decode to UTF-8."""
    return _unquoted(text) if len(text) <= MAX_STRING_LENGTH and "%" in text else text


@lru_cache(maxsize=64)
def _unquoted(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text


def _by_older_name(event: Event, name: str) -> str | None:
    """Look up an attribute by a name from before CloudEvents 1.0, which Knative and TriggerMesh accept."""
    if name == "datamediatype" and "datacontenttype" in event.attributes:
        return media_types.essence(event.attributes["datacontenttype"])
    return event.attributes.get("dataschema") if name == "schemaurl" else None
