"""Finds which of many filters match an event, without trying each of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from gateway.events.event import Event
from gateway.events.filters.dialects import OLDER_NAMES, FilterData, Predicate, compile_all, percent_decoded

T = TypeVar("T")

_Key = tuple[str, str]
"""An attribute's name and value."""


class FilterIndex(Generic[T]):
    """Maps an event to the owners of the filters that match it.

    A filter that requires an exact value is filed under that value, and is tried only on events that have
    it. All other filters are tried on every event.
    """

    def __init__(self, filters_by_owner: Iterable[tuple[T, Sequence[FilterData]]]) -> None:
        self._always_tried: list[tuple[T, Predicate]] = []
        self._by_value: dict[str, dict[str, list[tuple[T, Predicate]]]] = {}
        listed = [(owner, filters, list(_required_values(filters))) for owner, filters in filters_by_owner]
        uses = Counter(key for _, _, required in listed for keys in required for key in keys)
        for owner, filters, required in listed:
            candidate = owner, compile_all(filters)
            if not required:
                self._always_tried.append(candidate)
                continue
            # The rarest value tells filters apart best, such as the source where all want one type.
            for name, value in min(required, key=lambda keys: sum(uses[key] for key in keys)):
                self._by_value.setdefault(name, {}).setdefault(value, []).append(candidate)

    @property
    def most_candidates(self) -> int:
        """The most filters that could match one event, if it spells each of its values in one way."""
        largest = (max(map(len, by_value.values())) for by_value in self._by_value.values())
        return len(self._always_tried) + sum(largest)

    def matching(self, event: Event) -> list[T]:
        return [owner for owner, matches in self.candidates(event) if matches(event)]

    def candidates(self, event: Event) -> Iterable[tuple[T, Predicate]]:
        """Return each filter that could match the event, once, with its owner."""
        if not self._by_value:
            return self._always_tried
        found = dict(self._always_tried)
        for name, by_value in self._by_value.items():
            if (text := event.attributes.get(name)) is not None:
                found.update(by_value.get(text, ()))
                found.update(by_value.get(percent_decoded(text), ()))
        return found.items()


def _required_values(filters: Iterable[FilterData]) -> Iterator[frozenset[_Key]]:
    """Yield sets of values. An event that matches all the filters has at least one value from each set."""
    for spec in filters:
        ((dialect, operand),) = spec.items()
        if dialect == "exact":
            yield from (frozenset([key]) for key in operand.items() if key[0] not in OLDER_NAMES)
        elif dialect == "all":
            yield from _required_values(operand)
        elif dialect == "any":
            choices = [next(_required_values([each]), frozenset()) for each in operand]
            if choices and all(choices):
                yield frozenset().union(*choices)
