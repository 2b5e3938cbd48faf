"""Has YAML read what a `data` filter compares with as kubectl does, and keeps it from rounding a number.

Any other field has a type that shows such a mistake. These take a text or a number, so they would just never
match, or match at another bound.
"""

import re
from decimal import Decimal, InvalidOperation

import yaml

from gateway.events.filters.data import TESTS_OF_NUMBERS

_KEYS = ("equals", "in", *TESTS_OF_NUMBERS)
_TEXT, _INTEGER, _FLOAT = (f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float"))
# Norway's country code and a postcode are meant as text, but kubectl reads false and a number in base 8.
_AMBIGUOUS = re.compile(r"(?i)y|n|yes|no|on|off|[-+]?0[0-9_]+")
AMBIGUOUS_TAG = "!ambiguous"
_WITH_AN_EXPONENT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)[eE][-+]?[0-9]+")


def correct_operands(tests: yaml.MappingNode) -> None:
    """Change the nodes of one data filter's operands, before they are constructed."""
    for key, value in tests.value:
        for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if key.value in _KEYS and isinstance(node, yaml.ScalarNode) and not node.style:
                _correct(node)


def _correct(node: yaml.ScalarNode) -> None:
    if _AMBIGUOUS.fullmatch(node.value):
        node.tag = AMBIGUOUS_TAG
    # In YAML 1.1, 12:30 is a number in base 60, and 1e6 is text.
    elif node.tag in (_INTEGER, _FLOAT) and ":" in node.value:
        node.tag = _TEXT
    elif node.tag == _FLOAT or _WITH_AN_EXPONENT.fullmatch(node.value):
        node.tag = _FLOAT
        if not _survives_as_a_float(node.value.replace("_", "")):
            # The model refuses this, so the fault stays with its own resource.
            node.value = ".nan"


def _survives_as_a_float(text: str) -> bool:
    try:
        return Decimal(text) == Decimal(repr(float(text)))
    except (InvalidOperation, ValueError):
        return False
