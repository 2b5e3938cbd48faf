"""The numbered events. An event's number decides all about it, so the ledger needs no copies."""

import hashlib
import os

KAFKA_SERVERS = os.environ.get("TEST_KAFKA_SERVERS", "")
"""The user's Kafka cluster. Empty if the run uses librdkafka's mock."""

STORES = ("embedded", "redis", "kafka")
# This many consecutive events go to one broker, so a batch never spans two.
BLOCK = 20
# The brokers take blocks in this order. Kafka's share is small, because it has to fit into the mock.
_TURNS = ("embedded", "redis") * 3 + ("kafka",)
KAFKA_SHARE = _TURNS.count("kafka") / len(_TURNS)
# Each event is in one lane, and each lane has a trigger. Kafka reads an event once for each trigger.
LANES = {"embedded": 100, "redis": 100, "kafka": 4}
# Kafka has more lanes, each with one event in a period. Their triggers rest after a quiet minute, and the
# period takes longer than that. The places are dense at its start, so that a short run wakes some too.
_RARE_PERIOD = 30_000
_RARE_LANE_AT = {17 * (each + 1) ** 3: LANES["kafka"] + each for each in range(12)}
RARE_LANES = tuple(_RARE_LANE_AT.values())
# In each period, these have 3 MiB: for each broker, one binary, one structured and one in a batch.
_LARGE = {423, 844, 1277, 1703, 2124, 2557, 2923, 3344, 3777}
_LARGE_PERIOD = 350 * BLOCK * len(_TURNS)
_LARGE_BYTES = 3 * 2**20
# The events at these places in a block have a key: one structured, one binary and one in a batch.
_KEYED_PLACES = (0, 1, 17)
# Blocks take the keys in turn. As this is a multiple of the brokers' turns, a key stays with one broker.
_KEYS = 8 * len(_TURNS)
# These brokers have a small cap. With each are the numbers of the events that may fill it.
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
    return _TURNS[number // BLOCK % len(_TURNS)]


def lane_of(number: int) -> int:
    """Return the event's lane, counting only the events of its broker so that every lane gets some."""
    if is_filler(number):
        return 0
    broker = broker_of(number)
    cycles, turn = divmod(number // BLOCK, len(_TURNS))
    earlier_blocks = cycles * _TURNS.count(broker) + _TURNS[:turn].count(broker)
    position = earlier_blocks * BLOCK + number % BLOCK
    if broker == "kafka" and position % _RARE_PERIOD in _RARE_LANE_AT:
        return _RARE_LANE_AT[position % _RARE_PERIOD]
    return position % LANES[broker]


def key_of(number: int) -> str | None:
    if is_filler(number) or number % BLOCK not in _KEYED_PLACES:
        return None
    return f"key-{number // BLOCK % _KEYS}"


def previous_of_its_key(number: int) -> int | None:
    """Return the event that must be accepted before this one is sent, if there is one."""
    if key_of(number) is None:
        return None
    place = number % BLOCK
    turn = _KEYED_PLACES.index(place)
    previous = number - place + _KEYED_PLACES[turn - 1] - (0 if turn else _KEYS * BLOCK)
    return previous if previous >= 0 else None


def attributes_of(number: int) -> dict[str, str]:
    attributes = {"id": str(number), "source": "/chaos", "type": "n", "lane": str(lane_of(number))}
    if key := key_of(number):
        attributes["partitionkey"] = key
    return attributes


def is_large(number: int) -> bool:
    if number % _LARGE_PERIOD not in _LARGE or is_filler(number):
        return False
    # Two large events would overflow a partition of the mock.
    return broker_of(number) != "kafka" or bool(KAFKA_SERVERS)


def data_of(number: int) -> bytes:
    """Return JSON that differs for each event, written as no encoder would write it again."""
    check = hashlib.sha256(b"%d" % number).hexdigest().encode()
    if is_large(number):
        check *= _LARGE_BYTES // len(check)
    return b'{"n":  %d.0, "check": "%s"}' % (number, check)


def always_fails(number: int) -> bool:
    """Return whether a MIXED trigger's subscriber responds with 500 to this event, as to nine in ten."""
    return number // 100 % 10 != 0


def gets_reply(number: int) -> bool:
    return number % 10 == 3


def reply_to(number: int) -> tuple[dict[str, str], bytes]:
    """Return the attributes and the data of the subscriber's reply to this event."""
    return {"id": str(number), "source": "/subscriber", "type": "reply"}, b'{"to":  %s}' % data_of(number)
