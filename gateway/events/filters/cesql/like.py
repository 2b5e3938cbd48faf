"""The LIKE operator. It never backtracks, so its time is linear in the text, or else capped."""

import re
from collections.abc import Callable

from gateway.events.filters.cesql.values import EvaluationError

MAX_PATTERN_LENGTH = 256
_MAX_STEPS = 256 * 1024


def compile_like(pattern: str) -> Callable[[str], bool]:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(f"has a LIKE pattern of over {MAX_PATTERN_LENGTH} characters")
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
        if len(text) * steps_at_each_place > _MAX_STEPS:
            raise EvaluationError("generic")
        end = len(text) - len(runs[-1])
        found = first.match(text, 0, end) if end >= 0 else None
        for run in others[:-1]:
            found = found and run.search(text, found.end(), end)
        return found is not None and others[-1].match(text, end) is not None

    return matches
