"""The boundary around each resource: whatever its kind raises becomes that resource's problem."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.control.resolver.status import DEPLOYED, Problem, Unresolved
from gateway.control.resources.model import ObjectKey


class Boundary:
    """Collects, for each resource, the first problem that keeps it from running."""

    def __init__(self) -> None:
        self.problems: dict[ObjectKey, Problem] = {}

    @contextmanager
    def around(self, key: ObjectKey) -> Iterator[None]:
        try:
            yield
        except Unresolved as error:
            self.problems.setdefault(key, error.problem())
        except Exception as error:
            self.problems.setdefault(key, _bug(error))


def _bug(error: Exception) -> Problem:
    """Say where the exception came from. Its text is left out, because that may quote a Secret."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    message = (
        f"A bug in the gateway stops this resource: {type(error).__name__} at {where}. Please report it."
    )
    return Problem(DEPLOYED, "InternalError", message)
