"""Random steps against a broker and its store, beside a model of which trigger is owed which event."""

import asyncio
import os
import random
from collections import defaultdict
from contextlib import suppress

import pytest
from msgspec import structs

from gateway.errors import Reason, Refusal
from gateway.plan.model import Capacity, Delivery, Endpoint
from gateway.stores.errors import StoreError
from tests.support.in_process import PATIENT, Rig, event, until

SEEDS = range(int(os.environ.get("MODEL_SEEDS", "3")))
STEPS = 150
HOUR = 3600
DAY = 24 * HOUR
NAMES = ("a", "b", "c", "d")
TYPES = ("x", "y", "z", "reply")
KEYS = ("k1", "k2", "k3", None)
ORDERS = {"a": {"order_by": "key"}, "b": {"ordered": True}}
DELIVERIES = (PATIENT, Delivery(retries=1), Delivery(retries=2, dead_letter=Endpoint("dead letters")))


def data_of(event_id):
    """Different for each event. A few are too large for one read."""
    return event_id.encode() * (150_000 if random.Random(event_id).random() < 0.01 else 20)


class World:
    clock_steps = (-HOUR, HOUR, -8 * DAY, 8 * DAY)

    def __init__(self, rig, seed):
        self.rig = rig
        self.rigs = (rig,)
        self.random = random.Random(seed)
        self.triggers = {"replies": rig.trigger("replies", filters=({"exact": {"type": "reply"}},))}
        self.types_of = {"replies": {"reply"}}
        self.moods = defaultdict(lambda: "well")
        self.recovered = asyncio.Event()
        self.types = {}
        self.keys = {}
        self.answered = set()
        """The pairs that have had a response which ends their attempts."""
        self.owed = set()
        """Each trigger with each accepted event that it matched then."""
        self.could_match = defaultdict(set, replies={"reply"})
        self.finished = set()
        self.replied = set()
        self.accepted_before_a_restart = set()
        self.excluded = set()
        """The pairs that are owed, and that a later filter of their trigger did not match."""
        self.rolled_back = set()
        self.wrong = []
        rig.answer = self.answer
        rig.triggers = tuple(self.triggers.values())
        rig.capacity = Capacity(max_events=self.random.choice([40, 400]))

    def usual_steps(self):
        """Each step with its weight."""
        return {
            self.append: 10,
            self.wait: 5,
            self.step_the_clock: 1,
            self.change_mood: 3,
            self.edit: 3,
            self.remove: 1,
            self.restart: 1,
        }

    async def answer(self, url, headers, body):
        event_id = headers["ce-id"]
        name = headers.get("ce-knativeerrordest", url).partition("/")[0]
        if body != data_of(event_id) or headers["ce-type"] not in self.could_match[name]:
            self.wrong.append((name, event_id))
        self.check_order(name, event_id)
        mood = "well" if url == "dead letters" else self.moods[name]
        if mood == "hangs":
            await self.recovered.wait()
        await asyncio.sleep(0)
        # By a hash, so that the steps do not depend on the order of deliveries.
        luck = random.Random(f"{name} {event_id} {len(self.types)}").random()
        if mood == "down" or (mood == "flaky" and luck < 0.5):
            return 503
        self.answered.add((name, event_id))
        if mood == "refuses" and luck < 0.2:
            return 400
        if mood != "replies" or headers["ce-type"] == "reply":
            self.finished.add((name, event_id))
            return 202
        reply_id = f"{event_id}>{name}"
        self.replied.add((name, event_id))
        fields = {"ce-specversion": "1.0", "ce-id": reply_id, "ce-source": "s", "ce-type": "reply"}
        return 200, fields, data_of(reply_id)

    def check_order(self, name, event_id):
        """No attempt may begin while an earlier event of its lane is unanswered. Repeats are allowed."""
        if name not in ORDERS or event_id not in self.keys or name in self.dropped_from():
            return
        key, unanswered = self.keys[event_id], self.owed - self.answered - self.excluded
        self.wrong += [
            (name, event_id, "before", earlier)
            for trigger, earlier in unanswered
            if trigger == name and int(earlier) < int(event_id)
            if "ordered" in ORDERS[name] or (key and self.keys[earlier] == key)
        ]

    def dropped_from(self):
        return [trigger_in(cause) for _, cause in self.rig.losses]

    async def append(self, rig=None, counts=(1, 1, 5, 30), types=TYPES[:3]):
        ids = [str(len(self.types) + each) for each in range(self.random.choice(counts))]
        self.types |= {each: self.random.choice(types) for each in ids}
        self.keys |= {each: self.random.choice(KEYS) for each in ids}
        try:
            await (rig or self.rig).broker.send_batch(map(self.event, ids), {})
        except Refusal as refusal:
            if refusal.reason is not Reason.STORE_FULL:
                raise
            return
        self.owed |= {
            (name, each) for name in self.triggers for each in ids if self.types[each] in self.types_of[name]
        }

    def event(self, event_id):
        key = {"key": self.keys[event_id]} if self.keys[event_id] else {}
        return event(event_id, data_of(event_id), type=self.types[event_id], **key)

    async def change_mood(self):
        moods = ["well", "down", "flaky", "refuses", "replies", "hangs"]
        self.moods[self.random.choice(NAMES)] = self.random.choice(moods)
        self.recovered.set()
        self.recovered.clear()

    async def edit(self):
        """Add, restore, edit or pause a trigger."""
        name = self.random.choice(NAMES)
        await self.let_attempts_end()
        if name not in self.types_of or self.random.random() < 0.3:
            self.types_of[name] = set(self.random.sample(TYPES, self.random.randint(1, 4)))
            self.could_match[name] |= self.types_of[name]
            self.excluded |= {
                pair
                for pair in self.owed
                if pair[0] == name and self.types[pair[1]] not in self.types_of[name]
            }
        self.triggers[name] = self.version_of(name)
        self.apply()

    def version_of(self, name):
        return self.rig.trigger(
            name,
            PATIENT if name in ORDERS else self.random.choice(DELIVERIES),
            url=f"{name}/{self.random.randrange(2)}",
            filters=({"any": [{"exact": {"type": each}} for each in sorted(self.types_of[name])]},),
            **ORDERS.get(name, {"ordered": self.random.random() < 0.3}),
            max_concurrency=self.random.choice([1, 64]),
            ready=self.random.random() < 0.8,
            filters_while_paused=True,
        )

    async def remove(self):
        await self.let_attempts_end()
        self.triggers.pop(self.random.choice(NAMES), None)
        self.apply()

    async def restart(self):
        if self.rig.store_name != "Memory":
            await self.random.choice([self.rig.stop, self.rig.kill])()
            self.rig.start()
            self.accepted_before_a_restart = set(self.owed)

    async def wait(self):
        await self.rig.advance(self.random.choice([0.1, 1, 20, 400]))
        await asyncio.sleep(0.002)

    async def step_the_clock(self):
        self.rig.clock.step += self.random.choice(self.clock_steps)

    async def let_attempts_end(self):
        """An edit would wait five real seconds for an attempt that hangs."""
        self.moods = defaultdict(
            lambda: "well", {name: mood for name, mood in self.moods.items() if mood != "hangs"}
        )
        self.recovered.set()
        self.recovered.clear()

    def apply(self):
        self.rig.configure(*self.triggers.values())

    async def drain(self):
        await self.let_attempts_end()
        self.moods.clear()
        self.triggers = {name: structs.replace(each, ready=True) for name, each in self.triggers.items()}
        self.apply()
        # Redis lists the backlog of a removed trigger only after some time, and a few measurements.
        for _ in range(3):
            await until(lambda: self.is_drained(self.rig))

    async def is_drained(self, rig):
        await rig.advance(30)
        return await rig.backlog() == 0

    async def unaccounted(self):
        """The owed pairs that were not delivered, dead-lettered, parked, stranded or counted as lost."""
        set_aside = [*await self.rig.listed("parked"), *await self.rig.listed("stranded")]
        # An event with a reply is finished only if the reply came through too.
        replied = {
            (name, each) for name, each in self.replied if ("replies", f"{each}>{name}") in self.finished
        }
        left = self.owed - self.finished - replied - {(name, each) for name, each, _ in set_aside}
        # A restart forgets the filter of an event that no filter had seen yet.
        left -= self.excluded & self.accepted_before_a_restart
        for events, cause in self.rig.losses:
            dropped = [pair for pair in left if pair[0] == trigger_in(cause)]
            left -= set(sorted(dropped, key=lambda pair: pair[1] in self.rolled_back)[:events])
        return left


class TwoReplicas(World):
    """Each edit reaches one replica only. A trigger is owed the events that come while either runs it.

    The replica that reads an event applies its own filter, so no filter is edited. An ordered trigger needs
    one replica, so the second never gets those, and yet reads their events.
    """

    # No backlog may expire here, and one would if a replica started with its clock a week ahead.
    clock_steps = (-HOUR, HOUR, -8 * DAY)

    def __init__(self, rig, seed):
        super().__init__(rig, seed)
        rig.capacity = Capacity()
        rig.redis_settings = {"processing_timeout": 0.5}
        self.rigs = rig, rig.replica("other")
        for name in NAMES:
            self.types_of[name] = self.could_match[name] = set(self.random.sample(TYPES, 3))

    async def append(self):
        await super().append(self.random.choice(self.rigs))

    async def edit(self):
        name = self.random.choice(NAMES)
        await self.change(self.rig if name in ORDERS else self.random.choice(self.rigs), name, keeps=True)

    async def remove(self):
        await self.change(self.random.choice(self.rigs), self.random.choice(NAMES), keeps=False)

    async def change(self, rig, name, *, keeps):
        await self.let_attempts_end()
        others = [each for each in rig.triggers if each.name != name]
        rig.configure(*others, *([self.version_of(name)] if keeps else []))
        await rig.usage()
        self.triggers = {each.name: each for replica in self.rigs for each in replica.triggers}

    async def restart(self):
        rig = self.random.choice(self.rigs)
        await self.random.choice([rig.stop, rig.kill])()
        rig.name = self.random.choice([rig.name, f"{rig.name}+"])
        rig.start()

    async def measure(self):
        await self.random.choice(self.rigs).usage()

    def apply(self):
        for rig in self.rigs:
            rig.configure(
                *(each for each in self.triggers.values() if rig is self.rig or each.name not in ORDERS)
            )

    async def drain(self):
        """Bring the removed triggers back too, so that no event counts as safe for being listed somewhere."""
        self.triggers = {name: self.version_of(name) for name in NAMES} | self.triggers
        await super().drain()
        await until(lambda: self.is_drained(self.rigs[1]))


class RestorableFile:
    def __init__(self, path):
        self._path, self._content = path, None

    def back_up(self):
        self._content = self._path.read_bytes()

    def roll_back(self):
        self._path.write_bytes(self._content)


class BadDays(World):
    """Some events always get 500, and the store goes back to an earlier state.

    The trigger `steady` has a subscriber that is never down, and so owes each good event at once.
    """

    def __init__(self, rig, seed, store):
        super().__init__(rig, seed)
        rig.capacity = Capacity()
        self.triggers["steady"] = rig.trigger("steady", max_concurrency=4)
        self.types_of["steady"] = self.could_match["steady"] = {*TYPES, "burst"}
        rig.triggers = tuple(self.triggers.values())
        self.bad = set()
        self._store = store
        self._known_at_the_backup = None

    async def answer(self, url, headers, body):
        name, event_id = url.partition("/")[0], headers["ce-id"]
        if event_id in self.bad and url != "dead letters":
            # Where order is kept, later events wait for this one to be parked, which no subscriber sees.
            self.answered.add((name, event_id))
            return 500
        return await super().answer(url, headers, body)

    async def change_mood(self):
        """A reply is a new event, which the count of a rollback could not be told from."""
        await super().change_mood()
        self.moods |= {name: "well" for name, mood in self.moods.items() if mood == "replies"}

    async def append_bad_and_good_ones(self):
        """The clock stands still meanwhile, so no retry or probe can bring the good ones out."""
        before = len(self.types)
        self.bad |= {str(before + each) for each in range(30) if self.random.random() < 0.7}
        await self.append()
        self.bad &= self.types.keys()
        good = {("steady", str(each)) for each in range(before, len(self.types)) if str(each) not in self.bad}
        await until(lambda: good <= self.finished)

    async def append_a_good_one_behind_a_burst(self):
        """As many failures in a row would count as an outage, if 500 were a sign of one."""
        good = len(self.types) + 60
        self.bad |= set(map(str, range(len(self.types), good)))
        await self.append(counts=[61], types=["burst"])
        await until(lambda: ("steady", str(good)) in self.finished)

    async def back_up_or_roll_back(self):
        rig = self.rig
        await rig.usage()
        if not rig.redis:
            await rig.stop()
        if self._known_at_the_backup is None:
            self._store.back_up()
            self._known_at_the_backup = set(self.types)
        else:
            self._store.roll_back()
            self.rolled_back |= self.types.keys() - self._known_at_the_backup
            self._known_at_the_backup = None
            self.answered |= {pair for pair in self.owed if pair[1] in self.rolled_back}
            self.accepted_before_a_restart = set(self.owed)
        if not rig.redis:
            rig.start()
            self.accepted_before_a_restart = set(self.owed)
        await until(self._answers)

    async def _answers(self):
        with suppress(StoreError):
            return await self.rig.usage()

    async def is_drained(self, rig):
        """A bad event is retried for a day, and in order each has a day of its own."""
        await rig.advance(13 * HOUR)
        return await rig.backlog() == 0

    async def unaccounted(self):
        left = await super().unaccounted()
        gone = {event_id for _, event_id in left} & self.rolled_back
        counted = [(events, cause) for events, cause in self.rig.losses if trigger_in(cause) == cause]
        assert len(gone) <= sum(events for events, _ in counted)
        # Redis counts each parked copy apart, even if its event is waiting again.
        assert sum(events for events, cause in counted if ".parked" not in cause) <= len(self.rolled_back)
        return {pair for pair in left if pair[1] not in gone}


def trigger_in(cause):
    return cause.removeprefix("the backlog of the removed trigger ").partition(" was dropped: ")[0]


async def take_steps(world, weights):
    for rig in world.rigs:
        rig.start()
    try:
        for step in world.random.choices(list(weights), list(weights.values()), k=STEPS):
            await step()
        await world.drain()
        assert (await world.unaccounted(), world.wrong) == (set(), [])
        assert len(world.owed) > 20
    finally:
        for rig in world.rigs:
            await rig.stop()
    for memory in (rig.services.memory for rig in world.rigs):
        assert [memory.events.lent, memory.attempts.lent, memory.replies.used, memory.large_reads.used] == [
            0
        ] * 4


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("store", ["Embedded", "Memory", "Redis"])
async def test_every_accepted_event_is_accounted_for_and_the_store_drains(request, tmp_path, store, seed):
    world = World(Rig(request, store, tmp_path), f"{store} {seed}")
    await take_steps(world, world.usual_steps())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("store", ["Redis"])
async def test_replicas_that_disagree_skip_no_event_and_reorder_no_key(request, tmp_path, store, seed):
    world = TwoReplicas(Rig(request, store, tmp_path), f"replicas {seed}")
    await take_steps(world, world.usual_steps() | {world.measure: 3})
    # A replica can fail an event that the other has delivered and trimmed, and then takes it for lost. Such a
    # report excuses no event in `unaccounted`.
    assert [cause for _, cause in world.rig.losses if "were trimmed by someone else" not in cause] == []


@pytest.mark.second_tier
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("store", ["Embedded", "Redis"])
async def test_bad_events_hold_up_no_good_one_and_a_rollback_is_counted(request, tmp_path, store, seed):
    rig = Rig(request, store, tmp_path)
    backups = (
        request.getfixturevalue("restorable_redis") if rig.redis else RestorableFile(tmp_path / "events.db")
    )
    world = BadDays(rig, f"bad days {store} {seed}", backups)
    steps = {world.append: 3, world.append_bad_and_good_ones: 4, world.back_up_or_roll_back: 2}
    steps[world.append_a_good_one_behind_a_burst] = 1
    await take_steps(world, world.usual_steps() | steps)
    assert (bool(world.bad), bool(world.rolled_back)) == (True, True)
