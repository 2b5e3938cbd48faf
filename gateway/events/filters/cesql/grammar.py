"""The grammar of CloudEvents SQL, and its parser."""

from functools import cache
from typing import Any

MAX_LENGTH = 4096

# AND, OR and XOR are one level and group to the right, as in the specification's grammar and in Knative.
_GRAMMAR = r"""
?logic: comparison | comparison LOGIC logic
?comparison: sum | comparison COMPARE sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: test | product TIMES test -> binary
?test: unary
     | test [NOT] _LIKE STRING -> like
     | test [NOT] _IN "(" logic ("," logic)* ")" -> among
?unary: atom | NOT unary -> negation | MINUS unary -> minus | PLUS INTEGER -> plus
?atom: "(" logic ")"
     | NAME "(" (logic ("," logic)*)? ")" -> call
     | _EXISTS NAME -> exists
     | NAME -> attribute
     | BOOLEAN -> boolean
     | INTEGER -> integer
     | STRING -> string

LOGIC.2: /(AND|OR|XOR)\b/i
NOT.2: /NOT\b/i
_LIKE.2: /LIKE\b/i
_IN.2: /IN\b/i
_EXISTS.2: /EXISTS\b/i
BOOLEAN.2: /(TRUE|FALSE)\b/i
INTEGER.2: /[0-9]+\b/
NAME: /[A-Za-z0-9][A-Za-z0-9_]*/
STRING: /'(\\.|''|[^'\\])*'|"(\\.|""|[^"\\])*"/s
COMPARE: /<>|<=|>=|!=|[=<>]/
TIMES: /[*\/%]/
PLUS: "+"
MINUS: "-"
%ignore /[ \t\r\n]+/
"""


def parse(text: str) -> Any:
    """Return the expression's syntax tree. Raises ValueError."""
    # Imported on first use, so that a gateway without such filters does not carry it.
    from lark import UnexpectedInput

    if len(text) > MAX_LENGTH:
        raise ValueError(f"is over the limit of {MAX_LENGTH} characters")
    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        at_end = getattr(error, "token", None) == ""
        where = "it ends too early" if at_end else f"see line {error.line}, column {error.column}"
        raise ValueError(f"is not valid CloudEvents SQL: {where}") from None


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, start="logic", parser="lalr", lexer="basic", maybe_placeholders=True)
