"""What was sent, how it was answered, and what was delivered. No I/O."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

HEADING = f"{'step':38}{'accepted':>9}{'lost':>6}{'twice':>7}{'longest wait':>14}  refused"


@dataclass
class Ledger:
    answers: dict[str, str] = field(default_factory=dict)
    """For each event, an HTTP status or the name of a network error."""
    waits: dict[str, float] = field(default_factory=dict)
    deliveries: Counter[str] = field(default_factory=Counter)
    identities: dict[str, str | None] = field(default_factory=dict)
    """The `ce-authid` with which each event was delivered."""

    def note(self, report: dict[str, Any]) -> None:
        event = report["event"]
        if report["kind"] == "answered":
            self.waits[event] = report["seconds"]
            self.answers[event] = report["answer"]
        else:
            self.identities[event] = report["identity"]
            self.deliveries[event] += 1

    def is_accepted(self, event: str) -> bool:
        return self.answers.get(event, "").startswith("2")

    def undelivered(self, events: Collection[str]) -> list[str]:
        """Those that were accepted, and have not reached the subscriber."""
        return [event for event in events if self.is_accepted(event) and not self.deliveries[event]]

    def row(self, step: str, events: Collection[str]) -> str:
        """A line under HEADING, for events that have all been answered."""
        refused = Counter(self.answers[event] for event in events if not self.is_accepted(event))
        causes = ", ".join(f"{answer}: {count}" for answer, count in refused.most_common())
        twice = sum(self.deliveries[event] > 1 for event in events)
        longest = max(self.waits[event] for event in events)
        return (
            f"{step:38}{len(events) - refused.total():>9}{len(self.undelivered(events)):>6}{twice:>7}"
            f"{longest:>12.1f} s  {refused.total()}{f' ({causes})' if refused else ''}"
        )
