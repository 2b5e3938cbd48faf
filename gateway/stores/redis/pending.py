"""How the state of an unfinished event is kept in its pending entry.

Redis keeps three things for a pending entry, and XCLAIM can set them all:

- The consumer is the instance that has the event in flight, or WAITING.
- The idle time of a waiting entry reaches DUE_IDLE when the entry is due. Redis allows no future time.
- The delivery count holds the rest. From the highest bit down: one for "we set this count", one for "the
  filter matched", 10 for the subscriber's last status, 20 for the attempts, 21 for the minute of the first
  failure, and 10 for the rough size of the record, so that a read can stay within its memory.
"""

import math

from gateway.stores.store import Failure, Progress

# A consumer without this prefix renews nothing, so its entries are taken over at once. TriggerMesh's are so.
CONSUMER_PREFIX = b"gateway:"
WAITING = CONSUMER_PREFIX + b"waiting"
DUE_IDLE_MILLISECONDS = 12 * 24 * 3600 * 1000

_OURS = 1 << 62
_MATCHED = 1 << 61
_STATUS_SHIFT, _STATUSES = 51, 1 << 10
_ATTEMPTS_SHIFT, _ATTEMPTS = 31, 1 << 20
_MINUTE_SHIFT, _MINUTES = 10, 1 << 21
_SIZES = 1 << 10
_SIZES_PER_DOUBLING = 4
_NO_RESPONSE = 1


def idle_for(seconds_until_due: float) -> int:
    return max(DUE_IDLE_MILLISECONDS - max(math.ceil(seconds_until_due * 1000), 0), 0)


def seconds_until_due(idle: int) -> float:
    return max(DUE_IDLE_MILLISECONDS - idle, 0) / 1000


def count_for(progress: Progress | None, size: int) -> int:
    ours = _OURS | math.ceil(math.log2(max(size, 1)) * _SIZES_PER_DOUBLING)
    if progress is None:
        return ours
    failure = progress.last_failure
    status = 0 if failure is None else min(failure.status or _NO_RESPONSE, _STATUSES - 1)
    failed_at = progress.first_failed_at
    # Rounded up, so that a day of retries is never cut short. 0 stands for none.
    minute = 0 if failed_at is None else math.ceil(failed_at / 60) % _MINUTES or 1
    attempts = min(progress.attempts, _ATTEMPTS - 1)
    return ours | _MATCHED | status << _STATUS_SHIFT | attempts << _ATTEMPTS_SHIFT | minute << _MINUTE_SHIFT


def size_in(count: int) -> int:
    """Return a size that the record does not exceed, or 0 if the count tells none."""
    return math.ceil(2 ** (count % _SIZES / _SIZES_PER_DOUBLING)) if count & _OURS else 0


def likely_size_in(count: int) -> int:
    return int(size_in(count) / 2 ** (0.5 / _SIZES_PER_DOUBLING))


def without_attempts(count: int) -> int:
    return count & (_OURS | _MATCHED | _SIZES - 1)


def progress_in(count: int, now: float) -> Progress | None:
    if not count & _MATCHED:
        return None
    status = (count >> _STATUS_SHIFT) % _STATUSES
    failure = None
    if status == _NO_RESPONSE:
        failure = Failure("the subscriber gave no response")
    elif status:
        failure = Failure(f"the answer was {status}", status)
    failed_at = None
    if minute := (count >> _MINUTE_SHIFT) % _MINUTES:
        # The minutes wrap around every four years, so this takes the reading that is nearest to now.
        failed_at = (minute + round((now / 60 - minute) / _MINUTES) * _MINUTES) * 60.0
    return Progress((count >> _ATTEMPTS_SHIFT) % _ATTEMPTS, failed_at, failure)
