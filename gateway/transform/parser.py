"""Parses a JSONata expression in bounded time and memory, with jsonata-python's parser."""

import re
import sys
import warnings
from typing import Any, NamedTuple

# The library raises the limit as it loads, but the gateway relies on it to refuse deep JSON.
_recursion_limit = sys.getrecursionlimit()
import jsonata  # noqa: E402
from jsonata.regex_engine import default_regex_engine  # noqa: E402

sys.setrecursionlimit(_recursion_limit)

_MOST_PARTS = 4000
_MOST_NESTING = 100
_LONGEST_CHAIN = 200
_TOO_DEEP = f"nests deeper than {_MOST_NESTING} levels, or chains more than {_LONGEST_CHAIN} operators"
_END_OF_A_WIDE_RANGE = re.compile(r"-(?:([^\x00-\xff])|\\u([0-9a-fA-F]{4})|\\[UN])")


class Parsed(NamedTuple):
    tree: Any
    parts: int
    """A measure of the tree's size: about one for each name, value and operator."""


def parse(text: str) -> Parsed:
    """Raises ValueError, with a message that follows the field's name."""
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("holds half of a surrogate pair, which is not text")
    parser = _BoundedParser()
    try:
        with warnings.catch_warnings(action="ignore"):
            # The library reads one character past a comment.
            tree = parser.parse(text.replace("\ufeff", " ", text.startswith("\ufeff")) + "\n", parser.regex)
    except _PastALimit as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except Exception as error:
        position = parser.lexer.position
        if isinstance(error, jsonata.JException):
            position, cause = error.location, f"{error.error}: {in_plain_words(str(error))[:200]}"
        elif isinstance(error, re.error):
            cause = f"the regular expression is not valid in Python: {error.msg[:200]}"
        else:
            cause = "it ends too soon" if position >= len(text) else "this is not valid here"
        raise ValueError(f"does not parse at {place_in(text, position)}: {cause}") from None
    # Each node refers to the parser, whose table is larger than most trees.
    parser.symbol_table.clear()
    return Parsed(tree, parser.parts)


def place_in(text: str, position: int) -> str:
    """Return the line and column of a position of JSONata's, which is that of a token's last character."""
    lines = text.rstrip()[: max(position, 1)].split("\n")
    return f"line {len(lines)}, column {max(len(lines[-1]), 1)}"


def in_plain_words(message: str) -> str:
    """Mend the library's messages, which say "Object" for "function"."""
    return re.sub(r"(?<= )Object\b", "function", message)


class _PastALimit(Exception):
    pass


class _BoundedParser(jsonata.Parser):  # type: ignore[misc]
    """Counts the work of parsing before it is done."""

    def __init__(self) -> None:
        super().__init__()
        self.parts = 0
        self._starts: list[int] = []
        """The count of parts where each unfinished subexpression began."""
        self._depth = 0

    def advance(self, *arguments: Any) -> Any:
        last = self.node
        node = super().advance(*arguments)
        self._count(1)
        if last and last.id in ("??", "?:") and self._starts:
            # These copy their left side, so nesting them doubles the tree.
            self._count(self.parts - self._starts[-1])
        if node.type == "string":
            # The library leaves the escapes of a surrogate pair as two characters.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        elif node.type == "name" and not arguments:
            # Each letter of a function's signature becomes a group of a regular expression.
            self._count(len(node.value))
        return node

    def expression(self, binding_power: int) -> Any:
        self._starts.append(self.parts)
        if len(self._starts) > _MOST_NESTING:
            raise _PastALimit(_TOO_DEEP)
        tree = super().expression(binding_power)
        self._starts.pop()
        return tree

    def process_ast(self, tree: Any) -> Any:
        self._depth += 1
        if self._depth > _LONGEST_CHAIN:
            raise _PastALimit(_TOO_DEEP)
        tree = super().process_ast(tree)
        self._depth -= 1
        return tree

    def regex(self, pattern: str, flags: Any) -> Any:
        self._count(len(pattern))
        # Python compiles a range of characters by visiting each, up to U+FFFF.
        for character, digits in _END_OF_A_WIDE_RANGE.findall(pattern):
            self._count(min(ord(character) if character else int(digits or "ffff", 16), 0xFFFF) // 128)
        return default_regex_engine(pattern, flags)

    def _count(self, parts: int) -> None:
        self.parts += parts
        if self.parts > _MOST_PARTS:
            raise _PastALimit(
                f"has more than {_MOST_PARTS:,} parts, such as names, operators and characters of patterns"
            )
