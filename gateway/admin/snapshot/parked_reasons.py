"""Samples the reasons of parked events. They come from the store, and outlast a restart."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gateway.broker.broker import Broker
from gateway.stores.errors import StoreError
from gateway.telemetry.facts import printable

_MOST_PAGES = 10
_READ_SECONDS = 30
# A replay and new failures can change the reasons, and leave the counts as they were.
_FRESH_SECONDS = 60
_LEAST_PAUSE_SECONDS = 1
_PAUSE_TO_DURATION = 50
_LONGEST_PAUSE_SECONDS = 60


class _Sample(NamedTuple):
    counts: dict[str, int]
    """How many events each trigger had parked when the sample was taken."""
    taken_at: float
    reasons: dict[str, Counter[str]]


class ParkedReasons:
    """Keeps a sample of each broker's oldest parked events.

    The page never waits for a store. `of` returns the last sample and, if that is out of date, has `follow`
    take another. So nothing is read while nobody looks, and reading takes a small share of the time.
    """

    def __init__(self) -> None:
        self._samples: WeakKeyDictionary[Broker, _Sample] = WeakKeyDictionary()
        self._wanted: dict[Broker, None] = {}
        self._is_wanted = asyncio.Event()

    def of(self, broker: Broker) -> dict[str, Counter[str]]:
        """Return how often each reason occurs in the sample, by trigger."""
        counts = _parked_counts(broker)
        if not counts:
            self._samples.pop(broker, None)
            return {}
        sample = self._samples.get(broker)
        is_fresh = sample and sample.counts == counts and monotonic() - sample.taken_at < _FRESH_SECONDS
        if not is_fresh and not broker.monitor.why_down:
            self._wanted[broker] = None
            self._is_wanted.set()
        return sample.reasons if sample else {}

    async def follow(self) -> None:
        """Take the samples that are asked for, until cancelled."""
        while True:
            await self._is_wanted.wait()
            began = monotonic()
            await self._sample_each(list(self._wanted))
            self._wanted.clear()
            self._is_wanted.clear()
            pause = max((monotonic() - began) * _PAUSE_TO_DURATION, _LEAST_PAUSE_SECONDS)
            await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))

    async def _sample_each(self, brokers: Iterable[Broker]) -> None:
        for broker in brokers:
            counts, reasons = _parked_counts(broker), defaultdict[str, Counter[str]](Counter)
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    await _count_reasons(broker, reasons)
            except (StoreError, TimeoutError):
                pass  # The monitor reports a store that fails. What was read so far is still a sample.
            except Exception:
                # Users choose a store's server, so no response from it may end the process.
                broker.monitor.recorder.crashed("reading why events are parked")
            self._samples[broker] = _Sample(counts, monotonic(), dict(reasons))


def _parked_counts(broker: Broker) -> dict[str, int]:
    usage = broker.monitor.usage
    return {name: amount.events for name, amount in usage.parked.items() if amount.events} if usage else {}


async def _count_reasons(broker: Broker, reasons: defaultdict[str, Counter[str]]) -> None:
    after = None
    for _ in range(_MOST_PAGES):
        page = await broker.store.parked.page(after)
        if not page:
            return
        after = page[-1][0]
        for _, parked in page:
            reasons[broker.monitor.full_name(parked.trigger)][printable(parked.reason)] += 1
