"""Evaluates an expression on a document, and says why one failed. Only a worker imports this.

It patches jsonata-python, and uses its private parts. `pyproject.toml` pins the series, and
tests/transform/test_evaluation.py has a case for each patch.
"""

import importlib
import random
import re
import sys
import time
import traceback
from typing import Any

import jsonata
from jsonata import Functions, JException, Jsonata, Utils

from gateway.transform import corrections, json_values
from gateway.transform.errors import OUT_OF_MEMORY, EvaluationFailed
from gateway.transform.parser import Parsed, in_plain_words, parse, place_in

# At most about 20 MiB.
_MOST_CACHED_PARTS = 10_000
_MOST_PYTHON_FRAMES = 10_000
_EXCERPT_CHARACTERS = 200
_PLACEHOLDER = re.compile(r"\{\{+\w+\}\}+")
_CODES_THAT_QUOTE_ONLY_THE_EXPRESSION = {"T0410", "T0412", "T1005", "T1007", "T2001", "T2002", "T2010"}
_WORDS = {"D3137": "$error() was called", "D3141": "an $assert() failed"}

_cache: dict[str, Parsed] = {}


def compiled(expression: str) -> Any:
    """Return the expression's tree, which evaluation does not change. Raises EvaluationFailed."""
    parsed = _cache.pop(expression, None)
    if parsed is None:
        try:
            parsed = parse(expression)
        except ValueError as error:
            raise EvaluationFailed(f"the expression {error}") from None
        # The parser and long strings take memory too.
        parsed = parsed._replace(parts=parsed.parts + 2 + len(expression) // 128)
        while sum(each.parts for each in (parsed, *_cache.values())) > _MOST_CACHED_PARTS:
            del _cache[next(iter(_cache))]
    _cache[expression] = parsed
    return parsed.tree


def evaluate(expression: str, tree: Any, document: bytes, most_bytes: int) -> bytes:
    """Return the result as `json_values.write` does. Raises EvaluationFailed, TooLarge or MemoryError."""
    value = json_values.read(document)
    try:
        result = _EVALUATOR.run(tree, value)
    except Exception as error:
        raise _failure(expression, error) from None
    # Writing may need its memory.
    del value
    return json_values.write(result, most_bytes)


def _failure(expression: str, error: Exception) -> Exception:
    # $eval, `and` and `or` raise an error of their own for whatever went wrong inside them.
    first: BaseException = error
    while first.__context__:
        first = first.__context__
    if isinstance(first, OUT_OF_MEMORY):
        return MemoryError()
    if isinstance(first, RecursionError):
        return EvaluationFailed("D1011: its calls nest deeper than the limit, which is several hundred")
    if isinstance(error, JException) and error.error == "Unexpected":
        first = error.__context__ or error
    else:
        first = error
    node = _node_at_fault(first)
    place = f" at {place_in(expression, node.position)}" if node else ""
    excerpt = str(first)[:_EXCERPT_CHARACTERS].encode(errors="replace").decode()
    is_a_call = node and node.type == "function" and node.procedure.type == "variable"
    culprit = f"${node.procedure.value}" if is_a_call else "an operator or a function"
    if not isinstance(first, JException):
        words = (
            "division by zero" if isinstance(first, ZeroDivisionError) else f"{culprit} cannot take its value"
        )
        return EvaluationFailed(f"{type(first).__name__}{place}: {words}", excerpt)
    code = first.error
    if code not in JException.error_codes:
        return EvaluationFailed(f"Error{place}: {code}", excerpt)
    if code in _CODES_THAT_QUOTE_ONLY_THE_EXPRESSION or (is_a_call and _has_a_fixed_message(node, excerpt)):
        return EvaluationFailed(f"{code}{place}: {in_plain_words(excerpt)}")
    words = _WORDS.get(code) or _PLACEHOLDER.sub("…", JException.error_codes[code])
    if code == "T1006" and is_a_call:
        words = f"{culprit} is no function"
    return EvaluationFailed(f"{code}{place}: {in_plain_words(words)}", f"{code}: {excerpt}")


def _has_a_fixed_message(call: Any, message: str) -> bool:
    """Whether the message is written in the expression, as in `$error("no customer")`."""
    return any(each.type == "string" and each.value == message for each in call.arguments)


def _node_at_fault(error: BaseException) -> Any:
    """Return the innermost node that was being evaluated. The library's own errors often lack a position."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_code is Jsonata._eval.__code__ and frame.f_locals["expr"].position > 0:
            return frame.f_locals["expr"]
    return None


class _Evaluator(Jsonata):  # type: ignore[misc]
    def run(self, tree: Any, value: Any) -> Any:
        """Do as `Jsonata.evaluate` does, but with new variables each time, and no walk over the values."""
        Jsonata.CURRENT.jsonata = self
        self.timestamp = round(time.time() * 1000)
        variables = Jsonata.Frame(Jsonata.static_frame)
        variables.bind("$", value)
        if isinstance(value, list):
            value = Utils.create_sequence(value)
            value.outer_wrapper = True
        return self.eval(tree, value, variables)

    def evaluate_group_expression(self, node: Any, value: Any, variables: Any) -> Any:
        # The library appends to an empty array, which may be the input's own.
        return super().evaluate_group_expression(node, [] if value == [] else value, variables)


def _clone(value: Any) -> Any:
    """Copy a value for `~> |...|`. The library does that through text, which changes numbers."""
    if isinstance(value, dict):
        return {name: each if type(each) is str else _clone(each) for name, each in value.items()}
    if isinstance(value, list):
        return (
            _clone(value[0]) if getattr(value, "outer_wrapper", False) else [_clone(each) for each in value]
        )
    return value


def _convert_number(number: float, convert: Any = Utils.convert_number) -> Any:
    """Leave alone a number that a function, such as $lookup, only passes on."""
    return number if isinstance(number, int | json_values.CopiedFloat) else convert(number)


# $toMillis would import it when the worker can no longer open files.
importlib.import_module("_strptime")
Functions.function_clone = _clone
Utils.convert_number = _convert_number
# The default generator's next numbers, which another namespace gets, follow from its last.
jsonata.functions.random = random.SystemRandom()
# The library's one parser keeps a part of each text that $eval gives it.
Jsonata.get_parser = jsonata.Parser
corrections.install()
Jsonata.register_functions()
sys.setrecursionlimit(_MOST_PYTHON_FRAMES)
_EVALUATOR = _Evaluator("$")
