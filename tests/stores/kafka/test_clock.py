"""A step of the wall clock changes nothing in the Kafka store."""

from confluent_kafka import KafkaError

from gateway.stores.records import Parked
from tests.stores.kafka.test_waiting import record
from tests.support.in_process import Log, Rig, until

OFFSET_FETCH = 9
EIGHT_DAYS = 8 * 24 * 3600


async def test_a_trigger_that_is_added_while_the_clock_is_ahead_misses_nothing(
    request, tmp_path, mock_kafka, monkeypatch
):
    monkeypatch.delenv("TEST_KAFKA_SERVERS", raising=False)
    rig = Rig(request, "Kafka", tmp_path)
    log = Log(rig, 202)
    rig.start()
    try:
        await rig.send("before the trigger", partitionkey="k")
        rig.clock.step = EIGHT_DAYS
        mock_kafka.fail_next(OFFSET_FETCH, KafkaError.GROUP_AUTHORIZATION_FAILED, times=1000)
        rig.configure(rig.trigger("t", ordered=True))
        await rig.send("while its group is denied", partitionkey="k")
        await rig.stop()
        mock_kafka.stop_failing(OFFSET_FETCH)
        rig.start()
        await rig.send("last", partitionkey="k")
        await until(lambda: "last" in log.delivered)
    finally:
        await rig.stop()
    assert log.delivered == ["while its group is denied", "last"]


async def test_parked_events_are_listed_in_order_when_the_clock_steps_back(request, tmp_path, kafka_servers):
    rig = Rig(request, "Kafka", tmp_path)
    rig.start()
    try:
        for name in "abcdef":
            await rig.broker.store.parked.add(Parked("t", "why", rig.clock.wall(), record(name)))
            rig.clock.step -= 3600
        assert [event_id for _, event_id, _ in await rig.listed("parked")] == list("abcdef")
    finally:
        await rig.stop()
