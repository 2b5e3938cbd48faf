"""One event while filters are tried on it: what they have read of its data, and the errors that they met."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from gateway.events.event import Event
from gateway.events.filters.data_reader import DataReader, DataValue, Steps


class ErrorKind(StrEnum):
    """The kind of a filter's error. The set is closed, so it is safe as a metric label."""

    UNREADABLE_DATA = auto()
    FAILED_EXPRESSION = auto()
    MISSING_ATTRIBUTE = auto()


_RANKS = {kind: rank for rank, kind in enumerate(ErrorKind)}


class FilterError(NamedTuple):
    kind: ErrorKind
    text: str
    """It may quote the filter, but never the event."""


def gravest(errors: Sequence[FilterError]) -> FilterError:
    """Return the error that stands for several: the first of those whose kind comes first in `ErrorKind`."""
    return min(errors, key=lambda error: _RANKS[error.kind])


class Inspection:
    """What predicates are given. One that meets an error adds it to `errors`, and does not match."""

    __slots__ = ("_is_strict", "_reader", "errors", "event")

    def __init__(self, event: Event, is_strict: bool = False) -> None:
        """If it `is_strict`, data that a sink might read in another way counts as unreadable."""
        self.event = event
        self.errors: list[FilterError] = []
        self._is_strict = is_strict
        self._reader: DataReader | str | None = None

    def values_at(self, steps: Steps) -> list[DataValue] | None:
        """Return the values that a path leads to in the data, or None after an error."""
        if self._reader is None:
            self._reader = DataReader.of(self.event, self._is_strict)
        found = self._reader if isinstance(self._reader, str) else self._reader.values_at(steps)
        if isinstance(found, str):
            self.errors.append(FilterError(ErrorKind.UNREADABLE_DATA, found))
            return None
        return found
