"""The built-in functions and operators."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from gateway.events.filters.cesql.values import (
    CAST,
    INT32,
    EvaluationError,
    Value,
    check_length,
    to_boolean,
    to_integer,
    wrapped,
)

_MAX_LIKE_LENGTH = 256
_MAX_LIKE_STEPS = 256 * 1024

# Python also counts the separators U+001C to U+001F, which are no white space to Unicode.
_WHITE_SPACE = "".join(
    chr(code) for code in range(0x3001) if chr(code).isspace() and not 0x1C <= code <= 0x1F
)


class Function(NamedTuple):
    run: Callable[..., Value]
    result: type
    parameters: tuple[type | None, ...]
    """The type that each argument is cast to. None takes any."""
    rest: type | None = None
    """The type of any further arguments, for a function that takes any number."""


def _concat(separator: str, *parts: str) -> str:
    check_length(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


def _left(text: str, count: int) -> str:
    if count < 0:
        raise EvaluationError("functionEvaluation", text)
    return text[:count]


def _right(text: str, count: int) -> str:
    return _left(text, count) and text[-count:]


def _substring(text: str, position: int, length: int | None = None) -> str:
    if abs(position) > len(text) or (length or 0) < 0:
        raise EvaluationError("functionEvaluation")
    return text[position - 1 if position > 0 else position :][:length] if position else ""


def _absolute(number: int) -> int:
    if -number not in INT32:
        raise EvaluationError("math", INT32[-1])
    return abs(number)


def _can_cast(cast: Callable[[Value], object]) -> Callable[[Value], bool]:
    def check(value: Value) -> bool:
        try:
            cast(value)
        except EvaluationError:
            return False
        return True

    return check


_FUNCTIONS = {
    "INT": [Function(int, int, (int,))],
    "BOOL": [Function(bool, bool, (bool,))],
    "STRING": [Function(str, str, (str,))],
    "IS_INT": [Function(_can_cast(to_integer), bool, (None,))],
    "IS_BOOL": [Function(_can_cast(to_boolean), bool, (None,))],
    "LENGTH": [Function(len, int, (str,))],
    "LOWER": [Function(str.lower, str, (str,))],
    "UPPER": [Function(str.upper, str, (str,))],
    "TRIM": [Function(lambda text: text.strip(_WHITE_SPACE), str, (str,))],
    "CONCAT": [Function(lambda *parts: _concat("", *parts), str, (), str)],
    "CONCAT_WS": [Function(_concat, str, (str,), str)],
    "LEFT": [Function(_left, str, (str, int))],
    "RIGHT": [Function(_right, str, (str, int))],
    "SUBSTRING": [Function(_substring, str, (str, int)), Function(_substring, str, (str, int, int))],
    "ABS": [Function(_absolute, int, (int,))],
}


def find_function(name: str, count: int) -> Function | None:
    """Return the function with this name that takes `count` arguments, with a parameter for each."""
    for function in _FUNCTIONS.get(name.upper(), ()):
        extra = count - len(function.parameters)
        if extra == 0 or (extra > 0 and function.rest):
            return function._replace(parameters=function.parameters + (function.rest,) * extra)
    return None


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise EvaluationError("math")
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _arithmetic(run: Callable[[int, int], int]) -> Function:
    return Function(lambda left, right: wrapped(run(left, right)), int, (int, int))


def _equal(left: Value, right: Value) -> Any:
    return CAST[type(right)](left) == right


_UNEQUAL = Function(lambda left, right: not _equal(left, right), bool, (None, None))

OPERATORS = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(_divide),
    "%": _arithmetic(lambda left, right: left - right * _divide(left, right)),
    "=": Function(_equal, bool, (None, None)),
    "!=": _UNEQUAL,
    "<>": _UNEQUAL,
    "<": Function(operator.lt, bool, (int, int)),
    "<=": Function(operator.le, bool, (int, int)),
    ">": Function(operator.gt, bool, (int, int)),
    ">=": Function(operator.ge, bool, (int, int)),
    "XOR": Function(operator.xor, bool, (bool, bool)),
}
NOT = Function(operator.not_, bool, (bool,))
NEGATE = Function(lambda number: wrapped(-number), int, (int,))


def compile_like(pattern: str) -> Callable[[str], bool]:
    """Compile a pattern of LIKE. Matching never backtracks, so its time is linear in the text, or capped."""
    if len(pattern) > _MAX_LIKE_LENGTH:
        raise ValueError(f"has a LIKE pattern of over {_MAX_LIKE_LENGTH} characters")
    # The runs between the % signs. Each has a fixed length, so its leftmost match is the best one.
    runs: list[list[str]] = [[]]
    for token in re.findall(r"\\[%_]|.", pattern, re.DOTALL):
        if token == "%":
            runs.append([])
        else:
            runs[-1].append("." if token == "_" else re.escape(token[-1]))
    first, *others = (re.compile("".join(run), re.DOTALL) for run in runs)
    if not others:
        return lambda text: first.fullmatch(text) is not None

    # A run of plain text is found in linear time. One with _ in it may be tried at every place.
    steps_at_each_place = max((len(run) for run in runs[1:-1] if "." in run), default=0)

    def matches(text: str) -> bool:
        if len(text) * steps_at_each_place > _MAX_LIKE_STEPS:
            raise EvaluationError("generic")
        end = len(text) - len(runs[-1])
        found = first.match(text, 0, end) if end >= 0 else None
        for run in others[:-1]:
            found = found and run.search(text, found.end(), end)
        return found is not None and others[-1].match(text, end) is not None

    return matches
