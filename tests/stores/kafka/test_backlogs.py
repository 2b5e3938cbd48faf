"""A trigger's backlog on Kafka, through an edit of its filter and the loss of its group's offsets."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from gateway.plan.model import TriggerPlan
from gateway.stores import records
from gateway.stores.kafka.filters import EarlierFilters, FilterEdits, Filters
from gateway.stores.kafka.offsets import GroupOffsets
from gateway.stores.kafka.position import Position
from gateway.stores.kafka.shared_consumer import Watch
from tests.support.in_process import Log, Rig, event, until

OFFSET_COMMIT = 8


@pytest.fixture
async def rig(request, tmp_path, kafka_servers):
    made = Rig(request, "Kafka", tmp_path)
    made.start()
    yield made
    await made.stop()


def of_type(name):
    return ({"exact": {"type": name}},)


async def is_done(rig, log):
    return log.delivered and not await rig.backlog()


async def test_an_edit_parks_only_the_earlier_events_that_the_old_filter_matched(rig):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t", ready=False, filters_while_paused=True, filters=of_type("old")))
    await rig.send("unwanted", type="other", partitionkey="k")
    await rig.send("before", type="old", partitionkey="k")
    rig.configure(rig.trigger("t", filters=of_type("new")))
    await rig.send("after", type="old", partitionkey="k")
    await rig.send("last", type="new", partitionkey="k")
    await until(lambda: is_done(rig, log))
    assert [(event_id, "filter" in why) for _, event_id, why in await rig.listed("parked")] == [
        ("before", True)
    ]


def commits_of(servers, trigger):
    with closing(Consumer({"bootstrap.servers": servers, "group.id": trigger.group})) as observer:
        topic = trigger.group.removesuffix(".t")
        return observer.committed([TopicPartition(topic, number) for number in range(4)], 30)


async def test_a_paused_triggers_filter_is_known_after_a_restart(rig, kafka_servers):
    log = Log(rig, 202)
    for name in ("first", "second"):
        rig.configure(rig.trigger("t", ready=False, filters_while_paused=True, filters=of_type(name)))
        await rig.send(name, type=name, partitionkey="k")
    await until(lambda: "second" in commits_of(kafka_servers, rig.triggers[0])[0].metadata)
    await rig.stop()
    rig.triggers = (rig.trigger("t", ordered=True, filters=of_type("third")),)
    rig.start()
    await rig.send("third", type="third", partitionkey="k")
    await until(lambda: log.delivered)
    assert [event_id for _, event_id, _ in await rig.listed("parked")] == ["first", "second"]


async def test_a_server_with_a_low_limit_for_metadata_gets_a_digest(
    request, tmp_path, mock_kafka, monkeypatch
):
    monkeypatch.delenv("TEST_KAFKA_SERVERS", raising=False)
    rig = Rig(request, "Kafka", tmp_path)
    log = Log(rig, 202)
    rig.triggers = (rig.trigger("t", ready=False, filters_while_paused=True, filters=of_type("x" * 200)),)
    mock_kafka.fail_next(OFFSET_COMMIT, KafkaError.OFFSET_METADATA_TOO_LARGE)
    rig.start()
    await rig.send("unknown to the digest", type="other", partitionkey="k")
    await until(lambda: commits_of(mock_kafka.servers, rig.triggers[0])[0].metadata)
    assert len(commits_of(mock_kafka.servers, rig.triggers[0])[0].metadata) < 80
    await rig.stop()
    rig.triggers = (rig.trigger("t", ordered=True, filters=of_type("new")),)
    rig.start()
    await rig.send("last", type="new", partitionkey="k")
    await until(lambda: log.delivered)
    assert [event_id for _, event_id, _ in await rig.listed("parked")] == ["unknown to the digest"]
    await rig.stop()


def edits(*types_and_ends):
    """A process in which the trigger's filter was each of these types, from the offset beside it."""
    made = FilterEdits()
    for name, end in types_and_ends:
        made.update(TriggerPlan("t", "t", ready=True, filters=of_type(name)))
        made.note_ends({0: end})
    return made


def through_a_commit(filters):
    metadata = Position(0, 0, 0, filters).metadata(4096)
    assert len(metadata.encode()) <= 4096
    return Position.from_commit(0, metadata).filters


def is_owed(filters, offset, event_type):
    return EarlierFilters(filters).match(offset, records.pack(event("e", type=event_type), {}))


def test_an_earlier_filter_counts_as_far_as_another_replica_read_with_it():
    theirs = through_a_commit(edits(("old", 0)).joined_with(Filters(), 0, 0))
    ours = edits(("new", 100)).joined_with(theirs, 0, read_up_to=120)
    assert [is_owed(ours, offset, "old") for offset in (119, 120)] == [True, False]
    assert not is_owed(ours, 0, "other")
    assert ours.from_offset(120).earlier == ()


def test_a_filter_too_long_for_a_commit_is_known_again_and_after_an_edit_matches_everything():
    long = "ö" * 1000
    committed = through_a_commit(edits((long, 0)).joined_with(Filters(), 0, 0))
    assert edits((long, 50)).joined_with(committed, 0, 0).earlier == ()
    assert not is_owed(edits((long, 50), ("new", 60)).joined_with(committed, 0, 0), 0, "other")
    assert is_owed(edits(("new", 50)).joined_with(committed, 0, 0), 49, "other")


@pytest.mark.parametrize("has_restarts", [False, True])
def test_no_number_of_edits_overfills_a_commit_or_lets_an_event_go(has_restarts):
    names = [f"{number:0300}" for number in range(40)]
    steps = [(name, number * 10) for number, name in enumerate(names)]
    filters = Filters()
    for process in [[step] for step in steps] if has_restarts else [steps]:
        filters = through_a_commit(edits(*process).joined_with(filters, 0, 0))
    assert all(is_owed(filters, number * 10 + 9, name) for number, name in enumerate(names[:-1]))
    assert not is_owed(filters, 389, "other")


@pytest.mark.parametrize(
    ("metadata", "position"),
    [
        ("gateway 9 2", Position(5, 9, 2)),
        ("", Position(5, 5, 0)),
        ("another program's", Position(5, 5, 0)),
        ('gateway 9 2 {"filter":', Position(5, 9, 2)),
        ('gateway 9 2 {"filter":[],"earlier":[7]}', Position(5, 9, 2)),
    ],
)
def test_a_commit_that_names_no_filter_is_read_as_no_edit(metadata, position):
    assert Position.from_commit(5, metadata) == position
    assert edits(("new", 50)).joined_with(position.filters, 0, position.read_up_to).earlier == ()


def test_an_edited_trigger_does_not_rest_before_it_has_read_the_events_from_before_the_edit():
    shared_position = {0: 3}
    watch = Watch(shared_position)
    watch.start_over({0: 5})
    shared_position[0] = 9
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


@pytest.mark.parametrize("removed", ["before the restart", "while stopped"])
async def test_a_removed_triggers_backlog_is_named_after_a_restart_until_it_is_dropped(
    rig, tmp_path, removed
):
    async def restart():
        await rig.stop()
        rig.triggers = ()
        rig.start()

    async def backlogs():
        return {each.trigger: each.backlog.events for each in (await rig.usage()).removed.values()}

    await rig.send("before the trigger", partitionkey="k")
    rig.configure(rig.trigger("t", ready=False))
    await rig.send("backlog", partitionkey="k")
    await rig.usage()
    if removed == "before the restart":
        rig.configure()
        await until(backlogs)
        await rig.send("after the removal", partitionkey="k")
    await restart()
    assert await until(backlogs) == {"t": 1}
    assert [event_id for _, event_id, _ in await rig.listed("stranded")] == ["backlog"]

    async def is_forgotten():
        await rig.usage()
        return all(file.read_text() == "{}" for file in tmp_path.glob("starts/triggers-*"))

    stranded = rig.broker.store.stranded
    await stranded.remove([key for key, _ in await stranded.page(None)])
    await until(is_forgotten)
    await restart()
    assert await backlogs() == {}
