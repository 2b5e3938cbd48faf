"""The numbered events. An event's number decides all about it, so the ledger needs no copies."""

import hashlib

STORES = ("embedded", "redis")
# Each event is in one lane, and each lane has a trigger. Redis reads every event once for each trigger.
LANES = {"embedded": 100, "redis": 5}
# This many consecutive events go to one broker, so a batch never spans two.
BLOCK = 20
# Of each 50,000 events, these have 3 MiB: for each broker, one binary, one structured and one in a batch.
_LARGE, _LARGE_PERIOD, _LARGE_BYTES = {403, 824, 1217, 1623, 2004, 2437}, 50_000, 3 * 2**20
# Each store also has a broker with a small cap. These are the numbers of the events that may fill it.
SMALL_BROKERS = {
    "small-embedded": range(10**9, 10**9 + 5000),
    "small-redis": range(2 * 10**9, 2 * 10**9 + 5000),
}
BROKERS = (*STORES, *SMALL_BROKERS)


def is_filler(number: int) -> bool:
    """Return whether the event is for a broker with a small cap."""
    return number >= 10**9


def broker_of(number: int) -> str:
    if is_filler(number):
        return next(name for name, numbers in SMALL_BROKERS.items() if number in numbers)
    return STORES[number // BLOCK % len(STORES)]


def lane_of(number: int) -> int:
    """Return the event's lane, counting only the events of its broker so that every lane gets some."""
    position = number // (BLOCK * len(STORES)) * BLOCK + number % BLOCK
    return position % LANES.get(broker_of(number), 1)


def attributes_of(number: int) -> dict[str, str]:
    return {"id": str(number), "source": "/chaos", "type": "n", "lane": str(lane_of(number))}


def is_large(number: int) -> bool:
    return number % _LARGE_PERIOD in _LARGE and not is_filler(number)


def data_of(number: int) -> bytes:
    """Return JSON that differs for each event, written as no encoder would write it again."""
    check = hashlib.sha256(b"%d" % number).hexdigest().encode()
    if is_large(number):
        check *= _LARGE_BYTES // len(check)
    return b'{"n":  %d.0, "check": "%s"}' % (number, check)


def gets_reply(number: int) -> bool:
    return number % 10 == 3


def reply_to(number: int) -> tuple[dict[str, str], bytes]:
    """Return the attributes and the data of the subscriber's reply to this event."""
    return {"id": str(number), "source": "/subscriber", "type": "reply"}, b'{"to":  %s}' % data_of(number)
