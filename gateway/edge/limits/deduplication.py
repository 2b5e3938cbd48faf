"""Remembers the events that a sink has taken, so that duplicates can be left out.

An event counts as new unless it is known for certain to be a duplicate.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.token_bucket import TokenBucket
from gateway.events.event import Event

if TYPE_CHECKING:
    from gateway.edge.limits.shared_state import SharedState

_REMEMBERED = 100_000
# An instance adds at most this many digests to Redis in an hour, which bounds the table there too.
_SHARED_PER_HOUR = 1_000_000

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def digest_of(source: str, producer: str, event: Event) -> bytes:
    """Return what identifies an event. It covers the whole content, because producers do reuse ids."""
    if event.duplicate_key:
        return hashlib.sha256(_encode((source, producer, event.duplicate_key))).digest()[:20]
    digest = hashlib.sha256(_encode((source, producer, event.attributes, event.envelope is None)))
    digest.update(event.data)
    return digest.digest()[:20]


class Deduplicator:
    def __init__(self, shared: "SharedState | None", clock: Callable[[], float] = time.monotonic) -> None:
        self._shared = shared
        self._clock = clock
        self._until: BoundedDict[bytes, float] = BoundedDict(_REMEMBERED)
        self._room = TokenBucket(_SHARED_PER_HOUR / 3600, _SHARED_PER_HOUR, clock())

    async def find(self, digests: Sequence[bytes]) -> set[bytes]:
        """Return the digests that this instance or the shared Redis remembers."""
        now = self._clock()
        found = {digest for digest in digests if self._until.get(digest, now) > now}
        if self._shared and (unknown := [digest for digest in digests if digest not in found]):
            seen = await self._shared.have_seen(unknown)
            found.update(digest for digest, is_seen in zip(unknown, seen, strict=True) if is_seen)
        return found

    async def remember(self, digests: Sequence[bytes], seconds: float) -> None:
        """Remember these digests for `seconds`. Call this only after the sink has taken their events."""
        now = self._clock()
        for digest in digests:
            self._until.put(digest, now + seconds)
        if self._shared:
            await self._shared.mark_seen([digest for digest in digests if not self._room.take(now)], seconds)
