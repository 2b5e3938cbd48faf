"""Estimates the bytes of a backlog on a shared store, whose server tells only the number of events."""

from gateway.stores.usage import Amount

_FADING = 0.99


class TypicalSize:
    """The mean size of recent events, for those that this instance has not seen."""

    def __init__(self) -> None:
        # It starts at 1 KiB, so that one large event does not set it.
        self._events = 10.0
        self._size = 10.0 * 1024

    @property
    def mean(self) -> float:
        return self._size / self._events

    def saw(self, events: int, size: int) -> None:
        weight = _FADING**events
        self._events = self._events * weight + events
        self._size = self._size * weight + size


class BacklogSize:
    """The size of one backlog, from the sizes of the events that this instance saw join it."""

    def __init__(self, typical: TypicalSize) -> None:
        self._typical = typical
        self._measured = Amount()
        self._new_events = 0
        self._new_size = 0

    def saw(self, events: int, size: int) -> None:
        self._new_events += events
        self._new_size += size

    def measure(self, events: int) -> Amount:
        """Return the size of this many events. Those that waited before are taken to be waiting still."""
        old = min(events, self._measured.events)
        new = min(events - old, self._new_events)
        size = (
            (self._measured.size * old / self._measured.events if old else 0)
            + (self._new_size * new / self._new_events if new else 0)
            + self._typical.mean * (events - old - new)
        )
        self._measured = Amount(events, int(size))
        self._new_events = self._new_size = 0
        return self._measured

    def trimmed_to(self, events: int) -> None:
        measured = self._measured
        self._measured = Amount(events, measured.size * events // max(measured.events, 1))
