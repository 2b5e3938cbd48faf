"""Searches, ranks and cuts short a list of resources, in the same way for every kind."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from gateway.admin.snapshot.problems import PageProblem, Severity, text_of
from gateway.bounds.turns import in_turns

_RANKS: dict[Severity | None, int] = {each: rank for rank, each in enumerate((*Severity, None))}


class PageSection(NamedTuple):
    """One part of a snapshot."""

    figures: dict[str, Any]
    problems: list[PageProblem]
    """For the summary. They include those of resources that the search or the cut leaves out."""


class ResourceRow(ABC):
    """One resource on the page. Every resource gets one, and only those that are shown are described."""

    def __init__(self, name: str, own: list[PageProblem], shared: Iterable[PageProblem] = ()) -> None:
        """The summary lists only the `own` problems. It names the cause of `shared` ones once for all."""
        self.name = name
        self.own_problems = own
        self._problems = sorted([*own, *shared], key=lambda each: _RANKS[each.severity])
        self.severity = self._problems[0].severity if self._problems else None

    @abstractmethod
    def search_terms(self) -> Iterable[object]:
        """Return what a search finds the resource by, besides its name and state."""

    @abstractmethod
    def figures(self, wanted: str) -> dict[str, Any]:
        """Return what the page shows of the resource, besides its name and state."""

    def traffic(self) -> int:
        """Return a number by which, of two resources with the same severity, the busier comes first."""
        return 0

    def matches(self, wanted: str) -> bool:
        states = [each.text for each in self._problems] or ["ready"]
        return wanted in text_of(self.name, *self.search_terms(), *states)

    def describe(self, wanted: str) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": self._problems[0].state if self._problems else "ready",
            "severity": self.severity,
            "problems": [each._asdict() for each in self._problems],
            **self.figures(wanted),
        }


class ResourceListing(NamedTuple):
    total: int
    matching: int
    shown: list[dict[str, Any]]
    problems: list[PageProblem]


async def list_resources(rows: Iterable[ResourceRow], wanted: str, most_shown: int) -> ResourceListing:
    """Describe the rows that match the search text: an exact name first, then the worst, then the busiest.

    There may be thousands, so the work is done in turns. Pass a generator, so that making the rows is too.
    """
    total, matching, problems = 0, [], []
    async for row in in_turns(rows):
        total += 1
        problems += row.own_problems
        if not wanted or row.matches(wanted):
            order = row.name.lower() != wanted, _RANKS[row.severity], -row.traffic(), row.name
            matching.append((order, row))
    first = heapq.nsmallest(most_shown, matching, key=lambda each: each[0])
    shown = [row.describe(wanted) async for _, row in in_turns(first)]
    return ResourceListing(total, len(matching), shown, problems)
