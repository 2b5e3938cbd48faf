"""Replaces the parts of jsonata-python that give another result than JSONata defines.

tests/transform/test_evaluation.py has a case for each.
"""

import base64
import math
import re
from collections.abc import Hashable
from typing import Any

from jsonata import Functions, JException, Jsonata, Utils

from gateway.transform.json_values import NULL

_REFERENCE = re.compile(r"\$(?:\$|(0|[1-9][0-9]?))")
_LEAST_WITH_AN_EXPONENT = 10**21
_library_arithmetic = Jsonata.evaluate_numeric_expression
_library_split = Functions.split


def install() -> None:
    """Patch the library. Its functions must be registered afterwards."""
    Functions.replace = _replace
    Functions.split = _split
    Functions.distinct = _distinct
    Functions.base64encode = _base64(base64.b64encode)
    Functions.base64decode = _base64(_from_base64)
    Functions.Encoder = _StringEncoder
    Functions.Comparator.compare = _compare
    Jsonata.evaluate_numeric_expression = _arithmetic
    Jsonata.evaluate_includes_expression = _is_in


def _replace(text: Any, pattern: Any, replacement: Any, limit: float | None) -> str | None:
    """The library reads backslashes as escapes, misnumbers groups, and with a limit rereads its output."""
    if text is NULL or pattern is NULL or replacement is NULL:
        raise JException("T0410", -1)
    if text is None or pattern is None:
        return None
    if pattern == "":
        raise JException("D3010", -1)
    if limit is not None and limit < 0:
        raise JException("D3011", -1)

    def replaced(match: re.Match[str]) -> str:
        if isinstance(replacement, str):
            return replacement if isinstance(pattern, str) else _with_groups(replacement, match)
        if replacement is not None:
            found = {"match": match[0], "index": match.start(), "groups": list(match.groups())}
            if isinstance(result := Functions.func_apply(replacement, [found]), str):
                return result
        raise JException("D3012", -1)

    regex = re.compile(re.escape(pattern)) if isinstance(pattern, str) else pattern
    return str(text if limit == 0 else regex.sub(replaced, text, math.ceil(limit or 0)))


def _with_groups(replacement: str, match: re.Match[str]) -> str:
    """Fill in $0, $1 and so on. A group that does not exist, or took no part, is empty."""

    def referred_to(reference: re.Match[str]) -> str:
        if not (digits := reference[1]):
            return "$"
        if int(digits) <= match.re.groups:
            return match[int(digits)] or ""
        return ((int(digits[0]) <= match.re.groups and match[int(digits[0])]) or "") + digits[1:]

    return _REFERENCE.sub(referred_to, replacement)


def _split(text: Any, separator: Any, limit: float | None) -> Any:
    """The library puts what the groups of a separator have matched among the parts."""
    if not (isinstance(separator, re.Pattern) and separator.groups and isinstance(text, str)):
        return _library_split(text, separator, limit)
    if limit is not None and limit < 0:
        raise JException("D3020", -1)
    return separator.split(text)[:: separator.groups + 1][: None if limit is None else int(limit)]


def _distinct(values: Any) -> Any:
    """The library takes true for 1, and quadratic time."""
    if not isinstance(values, list) or len(values) <= 1:
        return values
    firsts: dict[Hashable, Any] = {}
    for value in values:
        firsts.setdefault(_as_a_key(value), value)
    distinct = list(firsts.values())
    return Utils.create_sequence_from_iter(distinct) if Utils.is_sequence(values) else distinct


def _as_a_key(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _as_a_key(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(_as_a_key(each) for each in value)
    return (bool, value) if isinstance(value, bool) else value


def _base64(convert: Any) -> Any:
    """Return a function as the library's, which however gives undefined when memory runs out."""

    def function(text: Any) -> str | None:
        if text is NULL:
            raise JException("T0410", -1)
        try:
            return None if text is None else str(convert(text.encode()), "utf-8")
        except ValueError:
            return None

    return function


def _from_base64(text: bytes) -> bytes:
    """The library needs the padding, and skips the two characters of the alphabet for URLs."""
    return base64.urlsafe_b64decode(text + b"==")


class _StringEncoder(Functions.Encoder):  # type: ignore[misc]
    """Writes for $string and `&`. The library escapes all that is not ASCII, and rounds an id of 64 bits."""

    def encode(self, value: Any) -> str:
        if type(value) is int and abs(value) < _LEAST_WITH_AN_EXPONENT:
            return str(value)
        self.ensure_ascii = False
        return str(super().encode(value))


def _compare(comparator: Any, first: Any, second: Any) -> int:
    """Tell $sort whether `first` must go before `second`. The library reverses equal elements."""
    goes_after = Functions.func_apply(comparator._comparator, [second, first])
    return -1 if goes_after and goes_after > 0 else 0


def _arithmetic(evaluator: Any, left: Any, right: Any, operator: str) -> Any:
    """The library drops the fraction of a remainder."""
    result = _library_arithmetic(evaluator, left, right, operator)
    return Utils.convert_number(math.fmod(left, right)) if operator == "%" and result is not None else result


def _is_in(_evaluator: Any, value: Any, among: Any) -> bool:
    """The library takes true for 1, and false for 0."""
    values = among if isinstance(among, list) else [among]
    return value is not None and any(each == value and Utils.is_deep_equal(each, value) for each in values)
