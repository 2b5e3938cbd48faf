"""Damage to a store is detected, and later events flow.

Memory has no bytes that a test can reach, and Kafka's client verifies Kafka's own checksums.
"""

import sqlite3
from contextlib import closing

from tests.support.brokers import NO_ADDRESS, finished, on_stores
from tests.support.waiting import eventually

# These differ in one bit.
SOUND, ALTERED = b"pay 1000 euros", b"pay 9000 euros"


def write_backlog(serve, kit, bodies):
    """Leave these events in the database of a stopped gateway, with their positions as ids."""
    gateway = serve([*kit.broker(), kit.trigger("t", NO_ADDRESS)])
    assert {kit.post(gateway, number, body) for number, body in enumerate(bodies)} == {202}
    gateway.terminate()


@on_stores("Embedded")
def test_a_record_with_a_flipped_bit_in_the_file_is_parked(serve, sink, kit, database):
    write_backlog(serve, kit, [b"before", SOUND, b"after"])
    content = database.read_bytes()
    assert SOUND in content
    database.write_bytes(content.replace(SOUND, ALTERED))

    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: finished(gateway) == 3)
    assert sorted(each.body for each in sink.received) == [b"after", b"before"]
    (parked,) = gateway.parked_events()
    assert "checksum" in parked["reason"]


@on_stores("Redis")
def test_a_record_with_a_flipped_bit_in_redis_is_parked(serve, sink, kit, redis_client):
    sink.gate.clear()
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    assert kit.post(gateway, "sound", SOUND) == 202
    # An entry cannot be edited, so a damaged copy is added.
    stream = f"default.{kit.name}"
    ((_, fields),) = redis_client.xrange(stream)
    redis_client.xadd(stream, fields | {b"record": fields[b"record"].replace(SOUND, ALTERED)})
    assert kit.post(gateway, "after", b"after") == 202
    sink.gate.set()

    eventually(lambda: finished(gateway) == 3)
    assert sorted(each.body for each in sink.received) == [b"after", SOUND]
    (parked,) = gateway.parked_events()
    assert "checksum" in parked["reason"]


@on_stores("Embedded")
def test_a_zeroed_page_is_counted_as_lost_and_passed_over(serve, sink, kit, database):
    # Each event fills most of a page.
    bodies = [f"<{number:02}>".encode() * 750 for number in range(30)]
    write_backlog(serve, kit, bodies)
    content = bytearray(database.read_bytes())
    page_size = int.from_bytes(content[16:18])
    assert bodies[15] in content
    while (position := content.find(bodies[15])) >= 0:
        start = position - position % page_size
        content[start : start + page_size] = bytes(page_size)
    database.write_bytes(content)

    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: gateway.logged("store is damaged") and gateway.logged("events lost"))
    eventually(lambda: kit.post(gateway, "later", b"later") == 202)
    survivors = {*bodies, b"later"} - {bodies[15]}
    eventually(lambda: {each.body for each in sink.received} == survivors)
    assert gateway.metric("gateway_lost_events_total") >= 1


@on_stores("Embedded")
def test_a_flipped_bit_in_the_list_of_waiting_events_loses_none(serve, sink, kit, database):
    write_backlog(serve, kit, [b"a", b"b", b"c"])
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'waiting_by_due'"
        start = (connection.execute(query).fetchone()[0] - 1) * connection.execute(
            "PRAGMA page_size"
        ).fetchone()[0]
    content = bytearray(database.read_bytes())
    content[content.index(kit.label("t").removeprefix("default/").encode(), start)] ^= 1
    database.write_bytes(content)

    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: {each.body for each in sink.received} == {b"a", b"b", b"c"})
    assert gateway.logged("store is damaged")
