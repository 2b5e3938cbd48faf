"""A trigger's backlog on Kafka, through an edit of its filter and the loss of its group's offsets."""

import pytest

from gateway.broker.stores.kafka.offsets import GroupOffsets
from gateway.broker.stores.kafka.position import Position
from gateway.broker.stores.kafka.watch import Watch
from tests.support.in_process import Log, Rig, until


@pytest.fixture
async def rig(request, tmp_path, kafka_servers):
    made = Rig(request, "Kafka", tmp_path)
    made.start()
    yield made
    await made.stop()


def of_type(name):
    return ({"exact": {"type": name}},)


async def test_an_edit_parks_only_the_earlier_events_that_the_old_filter_matched(rig):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t", ready=False, filters_while_paused=True, filters=of_type("old")))
    await rig.send("unwanted", type="other", partitionkey="k")
    await rig.send("before", type="old", partitionkey="k")
    rig.configure(rig.trigger("t", filters=of_type("new")))
    await rig.send("after", type="old", partitionkey="k")
    await rig.send("last", type="new", partitionkey="k")
    await until(lambda: log.delivered)
    assert [(event_id, "filter" in why) for _, event_id, why in await rig.on_shelf("parked")] == [
        ("before", True)
    ]


def test_an_edited_trigger_does_not_rest_before_it_has_read_the_events_from_before_the_edit():
    lookouts_position = {0: 3}
    watch = Watch(lookouts_position)
    watch.start_over({0: 5})
    lookouts_position[0] = 9
    assert [watch.may_rest({0: Position.at(offset)}) for offset in (4, 5)] == [False, True]


async def test_offsets_that_vanish_while_the_gateway_is_down_cost_no_event(rig, monkeypatch):
    log = Log(rig, 202)
    await rig.send("before the trigger", partitionkey="k")
    rig.configure(rig.trigger("t", ready=False))
    await rig.send("backlog", partitionkey="k")
    await rig.usage()
    await rig.stop()

    # The mock can neither delete nor expire offsets.
    async def find_none(_self, _partitions):
        return {}

    monkeypatch.setattr(GroupOffsets, "read", find_none)
    rig.triggers = (rig.trigger("t", ordered=True),)
    rig.start()
    await rig.send("last", partitionkey="k")
    await until(lambda: "last" in log.delivered)
    assert log.delivered == ["backlog", "last"]
