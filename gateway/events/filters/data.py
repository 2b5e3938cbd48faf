"""The `data` dialect: tests on the values that a path leads to in an event's data.

A Plan holds the filter as JSON text. As plain data, `equals: 1` and `equals: true` would be equal in Python,
and an edit from one to the other would go unnoticed.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec import Raw

from gateway.events.filters.data_reader import DataValue, Steps, value_of
from gateway.events.filters.inspection import Inspection
from gateway.events.pointer_syntax import steps_of

TESTS_OF_TEXT = {"prefix": "startswith", "suffix": "endswith"}
# The filter's number stands on the left.
TESTS_OF_NUMBERS = {"gt": operator.lt, "gte": operator.le, "lt": operator.gt, "lte": operator.ge}


def path_steps(path: str) -> Steps:
    """Return the steps of a filter's path. The empty one leads to the data itself. Raises ValueError."""
    return tuple(steps_of(path)) if path else ()


class DataFilter:
    """Matches if one value at the path passes every test."""

    def __init__(self, text: str) -> None:
        written = msgspec.json.decode(text, type=dict[str, Raw])
        operands: dict[str, Any] = {name: value_of(raw) for name, raw in written.items()}
        self.steps = path_steps(operands["path"])
        # A `DataValue` holds a boolean as its JSON.
        self._wants_none = operands.get("exists") == b"false"
        # No test calls into Python, since there may be thousands of values.
        self._tests: list[Callable[[Any], bool]] = []
        for name, operand in operands.items():
            if name in TESTS_OF_TEXT:
                self._tests += [str.__instancecheck__, operator.methodcaller(TESTS_OF_TEXT[name], operand)]
            elif name in TESTS_OF_NUMBERS:
                self._tests += [Decimal.__instancecheck__, partial(TESTS_OF_NUMBERS[name], operand)]
        choices = [{operands["equals"]}] if "equals" in operands else []
        if "in" in written:
            choices.append(set(map(value_of, msgspec.json.decode(written["in"], type=list[Raw]))))
        self.only_values = set(self._passing(set.intersection(*choices))) if choices else None
        """All the values that pass, if `equals` or `in` lists them."""

    def matches(self, inspection: Inspection) -> bool:
        if (values := inspection.values_at(self.steps)) is None:
            return False
        if self.only_values is not None:
            return not self.only_values.isdisjoint(values)
        return not values if self._wants_none else next(self._passing(values), None) is not None

    def _passing(self, values: Iterable[DataValue]) -> Iterator[DataValue]:
        for test in self._tests:
            values = filter(test, values)
        return iter(values)


compile_data = lru_cache(maxsize=4096)(DataFilter)
