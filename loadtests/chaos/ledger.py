"""What became of each numbered event, as seen from outside the gateway."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field


def data_of(number: int) -> bytes:
    """Different for each event, and written as no encoder would write it again."""
    return b'{"n":  %d.0, "check": "%s"}' % (number, hashlib.sha256(b"%d" % number).hexdigest().encode())


@dataclass
class Ledger:
    accepted: set[int] = field(default_factory=set)
    delivered: set[int] = field(default_factory=set)
    dead_lettered: set[int] = field(default_factory=set)
    parked: set[int] = field(default_factory=set)
    duplicated: int = 0
    altered: int = 0
    answers: Counter[int | str] = field(default_factory=Counter)

    def arrived(self, place: set[int], number: int, data: bytes) -> None:
        self.altered += data != data_of(number)
        self.duplicated += number in place
        place.add(number)

    def totals(self) -> dict[str, int]:
        return {
            "accepted": len(self.accepted),
            "delivered": len(self.delivered),
            "duplicated": self.duplicated,
            "dead-lettered": len(self.dead_lettered),
            "parked": len(self.parked),
            "altered": self.altered,
            "internal errors": self.answers[500],
            "lost": len(self.accepted - self.delivered - self.dead_lettered - self.parked),
        }
