"""Checks the shape of YAML text before it is loaded.

The loader recurses in C, and only newer versions of libyaml limit its depth. Aliases can make a short text
stand for billions of values. And the loader lets the second of two equal keys win, which could drop a guard.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

MAX_DEPTH = 200
MAX_ALIASED_BYTES = 16 * 1024 * 1024

# Stands for the memory that a value takes besides its text.
_BYTES_FOR_A_VALUE = 16


@dataclass
class _OpenContainer:
    """A mapping or list whose end has not been reached."""

    anchor: str | None
    is_mapping: bool
    size: int = _BYTES_FOR_A_VALUE
    children: int = 0
    keys: set[str] = field(default_factory=set)


def check_structure(text: bytes) -> None:
    """Raise one of PyYAML's errors, with its line, for text that is not safe to load."""
    enclosing = [_OpenContainer(None, is_mapping=False)]
    size_of_anchor: dict[str, int] = {}
    aliased_bytes = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            _check_key(event, enclosing[-1])
            anchor, size = event.anchor, len(event.value) + _BYTES_FOR_A_VALUE
        elif isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_OpenContainer(event.anchor, isinstance(event, yaml.MappingStartEvent)))
            if len(enclosing) > MAX_DEPTH:
                raise _error(event, f"it nests over {MAX_DEPTH} deep")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = enclosing.pop()
            anchor, size = ended.anchor, ended.size
        elif isinstance(event, yaml.AliasEvent):
            if any(each.anchor == event.anchor for each in enclosing):
                raise _error(event, "this value holds itself")
            anchor, size = None, size_of_anchor.get(event.anchor or "", 0)
            aliased_bytes += size
            if aliased_bytes > MAX_ALIASED_BYTES:
                raise _error(event, f"its anchors repeat over {MAX_ALIASED_BYTES} bytes")
        else:
            continue
        if anchor:
            size_of_anchor[anchor] = size
        enclosing[-1].size += size
        enclosing[-1].children += 1


def _check_key(scalar: yaml.ScalarEvent, parent: _OpenContainer) -> None:
    if parent.is_mapping and parent.children % 2 == 0:
        if scalar.value in parent.keys:
            raise _error(scalar, "this key appears twice; if a new manifest starts here, put --- before it")
        parent.keys.add(scalar.value)


def _error(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
