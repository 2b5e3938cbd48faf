"""How a replay from history shares a trigger with new events, and how it ends."""

from types import SimpleNamespace

import pytest
from msgspec import structs

from gateway.broker import replay, replay_pacing
from gateway.broker.parked import ParkedEvents
from gateway.broker.replay import HistoryReplays
from gateway.broker.selection import BadSelection, Selection
from gateway.plan.model import Capacity, Delivery, Endpoint
from gateway.stores.errors import RecordTooLarge
from tests.support.in_process import Log, event, until

on_embedded = pytest.mark.parametrize("rig", ["Embedded"], indirect=True)


async def deliver(rig, ids, data=b"", **trigger):
    """Have the trigger `t` finish these events, then edit it, and return a log of the later attempts."""
    rig.capacity = Capacity(retention=3600)
    log = Log(rig, 202)
    rig.configure(rig.trigger("t"))
    await rig.broker.send_batch((event(each, data) for each in ids), {})
    await until(lambda: len(log.delivered) == len(ids))
    await until(lambda: is_drained(rig))
    rig.configure(rig.trigger("t", **trigger))
    # Redis and Kafka stamp events by the real time.
    rig.clock.advance(600)
    return Log(rig, 202)


async def is_drained(rig):
    return not await rig.backlog()


class Replay:
    def __init__(self, rig, replays=None, **selection):
        self.replays = replays or HistoryReplays(
            SimpleNamespace(running={"b": rig.broker}), rig.services.clock
        )
        self.count, self.last = 0, {"next": None}
        self.missed, self.left_out = [], []
        self._rig, self._selection = rig, selection

    async def step(self):
        self.last = await self.replays.step(Selection("b", "t", after=self.last["next"], **self._selection))
        self.count += self.last["count"]
        self.missed += [self.last["missed"]] if "missed" in self.last else []
        self.left_out += [each["id"] for each in self.last["left_out"]]
        return self.last

    async def finish(self, *, lets_time_pass=False):
        for _ in range(100):
            if not (await self.step())["next"]:
                break
            if lets_time_pass:
                await self._rig.advance(1)
        assert not self.last["next"]
        return self.count

    async def stall(self):
        while not (await self.step())["is_waiting"]:
            assert self.last["next"]


async def test_a_new_event_does_not_wait_behind_a_replay(rig):
    log = await deliver(rig, range(1200), max_rate=1)
    assert await Replay(rig).finish() == 1200
    await rig.send("live")
    await until(lambda: rig.passed >= 2401 and log.attempts)
    for _ in range(2):
        await log.next_attempt_after(1)
    assert "live" in log.delivered


@on_embedded
async def test_a_replay_stays_a_little_ahead_of_its_trigger(rig, monkeypatch):
    monkeypatch.setattr(replay_pacing, "MOST_AHEAD", 5)
    log = await deliver(rig, range(20))
    log.status = 500
    await rig.send("failing")
    await until(lambda: log.attempts)
    await (stalled := Replay(rig, until=rig.clock.wall() - 1)).stall()
    assert (stalled.count, await rig.backlog()) == (5, 6)
    log.status = 202
    await rig.let_pass(1)
    await until(lambda: is_drained(rig))
    await stalled.step()
    assert stalled.count >= 10


@on_embedded
async def test_a_replay_goes_through_the_present_filter_and_dead_letter_sink(rig):
    delivery = Delivery(retries=0, format="json", dead_letter=Endpoint("dead"))
    await deliver(rig, "ab", filters=({"exact": {"id": "b"}},), delivery=delivery)
    seen = []
    rig.answer = lambda url, headers, _: seen.append((url, sorted(headers))) or (400 if url == "t" else 202)
    assert await Replay(rig).finish() == 1
    await rig.let_pass(1)
    await until(lambda: len(seen) == 2)
    assert [(url, "gateway-replay" in names, "gateway-replay-to" in names) for url, names in seen] == [
        ("t", True, False),
        ("dead", True, False),
    ]


@on_embedded
async def test_the_reply_to_a_replayed_event_is_an_ordinary_one(rig):
    await deliver(rig, "a")
    seen, reply = {}, {f"ce-{name}": value for name, value in event("reply").attributes.items()}
    rig.answer = lambda _url, headers, _: (
        seen.update({headers["ce-id"]: headers}) or ((200, reply, b"") if headers["ce-id"] == "a" else 202)
    )
    await Replay(rig).finish()
    await until(lambda: rig.passed == 2)
    await rig.let_pass(1)
    await until(lambda: "reply" in seen)
    assert ["gateway-replay" in seen[each] for each in ("a", "reply")] == [True, False]


@on_embedded
@pytest.mark.parametrize(
    ("edit", "why"),
    [({"name": "u"}, "no trigger t"), ({"ready": False}, "not Ready"), ({"group": "t~2"}, "taken the name")],
)
async def test_a_replay_ends_with_its_trigger(rig, monkeypatch, edit, why):
    monkeypatch.setattr(replay_pacing, "MOST_AHEAD", 1)
    (await deliver(rig, "ab")).status = 500
    await (stalled := Replay(rig)).step()
    rig.configure(structs.replace(rig.trigger("t"), **edit))
    with pytest.raises(BadSelection, match=why):
        await stalled.step()


@on_embedded
async def test_replays_that_nobody_goes_on_with_are_bounded_and_forgotten(rig, monkeypatch):
    monkeypatch.setattr(replay_pacing, "MOST_AHEAD", 1)
    monkeypatch.setattr(replay, "MOST_REPLAYS", 1)
    (await deliver(rig, "ab")).status = 500
    await (first := Replay(rig)).step()
    with pytest.raises(BadSelection, match="under way"):
        await Replay(rig, first.replays).step()
    await rig.advance(60)
    with pytest.raises(BadSelection, match="has ended"):
        await first.step()
    assert await Replay(rig, first.replays, id="a").finish() == 1


@on_embedded
@pytest.mark.parametrize("later", [["later"], []])
async def test_a_replay_that_history_overtakes_says_what_it_missed(rig, monkeypatch, later):
    await deliver(rig, range(50), bytes(100_000))
    await rig.broker.send_batch(map(event, later), {})
    await until(lambda: is_drained(rig))
    add_copies = rig.broker.add_copies

    async def trim_first(*arguments, **options):
        rig.capacity = Capacity(retention=60)
        rig.configure(*rig.triggers)
        await rig.usage()
        await add_copies(*arguments, **options)

    monkeypatch.setattr(rig.broker, "add_copies", trim_first)
    overtaken = Replay(rig)
    assert await overtaken.finish(lets_time_pass=True) < 50
    ((since, before),) = overtaken.missed
    assert before - since == pytest.approx(600, abs=0.01)


@on_embedded
async def test_parked_events_from_before_history_are_no_sign_of_a_gap(rig):
    log = Log(rig, 400)
    rig.configure(rig.trigger("t"))
    await rig.broker.send_batch((event(each, bytes(100_000)) for each in range(50)), {})
    await until(lambda: len(log.attempts) == 50 and rig.is_at_rest())
    rig.clock.advance(600)
    log.status = 202
    await rig.send("new")
    await until(lambda: is_drained(rig))
    rig.clock.advance(1)
    whole = Replay(rig)
    assert (await whole.finish(lets_time_pass=True), whole.missed) == (51, [])


@on_embedded
@pytest.mark.parametrize("status", [400, 500])
async def test_replays_that_fail_again_and_again_leave_half_of_the_cap_to_producers(rig, status):
    (await deliver(rig, range(80))).status = status
    rig.capacity = Capacity(max_events=100, retention=3600)
    rig.configure(*rig.triggers)
    for _ in range(2):
        await Replay(rig, until=rig.clock.wall() - 1).stall()
    assert 45 <= (await rig.usage()).total.events <= 51


@on_embedded
async def test_a_replay_goes_on_beside_another_triggers_backlog(rig):
    await deliver(rig, range(10))
    rig.capacity = Capacity(max_events=100, retention=3600)
    rig.configure(rig.trigger("t", filters=({"exact": {"type": "t"}},)), rig.trigger("paused", ready=False))
    await rig.broker.send_batch((event(each, type="other") for each in range(70)), {})
    assert await Replay(rig).finish(lets_time_pass=True) == 10


@on_embedded
async def test_an_event_that_the_store_cannot_take_again_is_named_and_left_out(rig):
    log = await deliver(rig, "a")
    await rig.broker.send_batch([event("large", bytes(10_000)), event("b")], {})
    await until(lambda: is_drained(rig))
    rig.clock.advance(1)
    log.delivered.clear()
    append = rig.broker.store.append

    def append_small_ones(records, **options):
        if max(map(len, records)) > 10_000:
            raise RecordTooLarge(10_000)
        return append(records, **options)

    rig.broker.store.append = append_small_ones
    partial = Replay(rig)
    assert (await partial.finish(), partial.left_out) == (2, ["large"])


@pytest.mark.parametrize("rig", ["Embedded", "Redis"], indirect=True)
async def test_a_replay_pushes_out_no_history_at_the_cap(rig):
    await deliver(rig, [])
    for number in range(60):
        await rig.send(number, bytes(1000))
    await until(lambda: is_drained(rig))
    rig.clock.advance(1)
    rig.capacity = Capacity(max_bytes=50_000, retention=3600)
    rig.configure(*rig.triggers)
    await rig.usage()
    kept = await Replay(rig, dry_run=True).finish()
    assert 30 < kept < 60
    assert await Replay(rig).finish(lets_time_pass=True) == kept
    await rig.usage()
    assert await Replay(rig, dry_run=True).finish() >= kept - 2


@pytest.mark.parametrize("rig", ["Embedded", "Kafka"], indirect=True)
async def test_a_removed_triggers_backlog_gives_out_no_copy_that_was_for_another(rig):
    log = await deliver(rig, "ab")
    log.status = 500
    rig.configure(rig.trigger("t"), rig.trigger("gone"))
    for name, event_id in (("gone", "b"), ("t", "a")):
        replays = HistoryReplays(SimpleNamespace(running={"b": rig.broker}), rig.services.clock)
        assert (await replays.step(Selection("b", name, id=event_id)))["count"] == 1
        rig.configure(rig.trigger("t"), rig.trigger("gone", ready=False))
    rig.configure(rig.trigger("t"), rig.trigger("heir"))

    async def is_listed():
        return (await rig.usage()).removed and await rig.listed("stranded")

    await until(is_listed)
    seen = []
    rig.answer = lambda url, headers, _: (
        seen.append((url, headers["ce-id"])) or (202 if url == "heir" else 500)
    )
    parked, step = (
        ParkedEvents(SimpleNamespace(running={"b": rig.broker}), rig.services.clock),
        {"next": None},
    )
    while (step := await parked.replay_a_page(Selection("b", "gone", to="heir", after=step["next"])))["next"]:
        pass
    assert [each for each in seen if each[0] == "heir"] == [("heir", "b")]
