"""Parses a JSON Pointer (RFC 6901), as a manifest writes one."""

import re

_MOST_STEPS = 8


def steps_of(pointer: str) -> list[str]:
    """Return the names that a pointer leads through. Raises ValueError."""
    if not pointer.startswith("/") or re.search("~(?![01])", pointer):
        raise ValueError(
            "must be a JSON Pointer, such as /order/id; write ~1 for a / in a name, and ~0 for ~"
        )
    if '"' in pointer or "\\" in pointer or not pointer.isprintable():
        raise ValueError("cannot hold a quote, a backslash or a control character")
    if pointer.count("/") > _MOST_STEPS:
        raise ValueError(f"may have {_MOST_STEPS} steps at most")
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
