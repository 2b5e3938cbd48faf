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

_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "exact": operator.eq,
    "prefix": str.startswith,
    "suffix": str.endswith,
}


def compile_all(filters: Iterable[FilterData]) -> Predicate:
    """Return a predicate that holds if every one of the filters matches."""
    return _every([compile_filter(each) for each in filters])


def compile_filter(spec: FilterData) -> Predicate:
    ((dialect, operand),) = spec.items()
    match dialect:
        case "all":
            return compile_all(operand)
        case "any":
            tests = [compile_filter(each) for each in operand]
            return lambda event: any(test(event) for test in tests)
        case "not":
            test = compile_filter(operand)
            return lambda event: not test(event)
        case "cesql":
            return compile_cesql(operand)
    return _every([_comparison(_COMPARISONS[dialect], name, wanted) for name, wanted in operand.items()])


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
