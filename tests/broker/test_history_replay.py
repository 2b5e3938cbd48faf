"""How a replay from history shares a trigger with new events, and how it ends."""

from types import SimpleNamespace

import pytest
from msgspec import structs

from gateway.broker import replay
from gateway.broker.replay import HistoryReplays
from gateway.broker.selection import BadSelection, Selection
from gateway.plan.model import Capacity, Delivery, Endpoint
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
        self._rig, self._selection = rig, selection

    async def step(self):
        self.last = await self.replays.step(Selection("b", "t", after=self.last["next"], **self._selection))
        self.count += self.last["count"]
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
    monkeypatch.setattr(replay, "MOST_AHEAD", 5)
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
    monkeypatch.setattr(replay, "MOST_AHEAD", 1)
    (await deliver(rig, "ab")).status = 500
    await (stalled := Replay(rig)).step()
    rig.configure(structs.replace(rig.trigger("t"), **edit))
    with pytest.raises(BadSelection, match=why):
        await stalled.step()


@on_embedded
async def test_replays_that_nobody_goes_on_with_are_bounded_and_forgotten(rig, monkeypatch):
    monkeypatch.setattr(replay, "MOST_AHEAD", 1)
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
async def test_a_replay_that_history_overtakes_says_what_it_missed(rig, monkeypatch):
    monkeypatch.setattr(replay, "MOST_AHEAD", 1)
    log = await deliver(rig, range(50), bytes(100_000))
    await rig.send("later")
    await until(lambda: is_drained(rig))
    log.status = 500
    await (stalled := Replay(rig)).step()
    rig.capacity = Capacity(retention=60)
    rig.configure(*rig.triggers)
    await rig.usage()
    since, before = (await stalled.step())["missed"]
    assert before - since == pytest.approx(600, abs=0.01)


@pytest.mark.parametrize("rig", ["Embedded", "Redis"], indirect=True)
async def test_a_replay_pushes_out_no_history_at_the_cap(rig):
    await deliver(rig, range(60), bytes(1000))
    rig.capacity = Capacity(max_bytes=50_000, retention=3600)
    rig.configure(*rig.triggers)
    await rig.usage()
    kept = await Replay(rig, dry_run=True).finish()
    assert 30 < kept < 60
    assert await Replay(rig).finish(lets_time_pass=True) == kept
    await rig.usage()
    assert await Replay(rig, dry_run=True).finish() >= kept - 2
