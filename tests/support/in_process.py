"""A broker in the test's own process, on a real store, with a clock that the test moves."""

import asyncio
import contextlib
import copy
import secrets
import time
from dataclasses import dataclass

import redis
from msgspec import structs

from gateway.bounds.clock import Clock
from gateway.broker.broker import Broker
from gateway.broker.services import BrokerServices
from gateway.errors import Reason
from gateway.events.event import Event
from gateway.http.server.limits import Limits
from gateway.http.sinks.errors import NoResponse
from gateway.http.sinks.sink import SinkResponse
from gateway.plan.model import BrokerPlan, Capacity, Delivery, Endpoint, TriggerPlan
from gateway.stores import records
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.store import KafkaStore
from gateway.stores.redis import pending
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.entries import fields_for
from gateway.stores.redis.store import RedisStore
from gateway.stores.sqlite.store import SqliteStore
from gateway.stores.start_notes import StartNotes
from gateway.telemetry.broker_recorder import BrokerRecorder
from gateway.telemetry.outputs import Telemetry

PATIENT = Delivery(outlasts_outages=True)
ITSELF = Endpoint("http://itself", broker="b")


@dataclass(eq=False)
class _Timer:
    due: float
    callback: object
    timers: set

    def cancel(self):
        self.timers.discard(self)


class ManualClock:
    """It stands still between calls to `advance`. Adding to `step` moves only the wall clock."""

    def __init__(self):
        self.elapsed = 0.0
        self.step = 0.0
        self._started = self._true_start = time.time()
        self._timers = set()

    def steady(self):
        return self._started + self.elapsed

    def wall(self):
        return self.steady() + self.step

    def call_later(self, seconds, callback):
        self._timers.add(timer := _Timer(self.elapsed + seconds, callback, self._timers))
        return timer

    def advance(self, seconds):
        self.elapsed += seconds
        for timer in [each for each in self._timers if each.due <= self.elapsed + 1e-6]:
            timer.cancel()
            timer.callback()

    def boot(self, *, ahead):
        """Begin steady time anew, as a process does that starts while the wall clock is this wrong."""
        self._started, self.step = self._true_start + ahead, 0.0

    def for_the_broker(self):
        return Clock(self.steady, self.wall, self.call_later)


class Subscribers:
    """Stands in for every sink but the broker. `answer` gets the URL and the request's headers and body."""

    def __init__(self, url, rig):
        self._url, self._rig = url, rig

    async def exchange(self, headers, body, _timeout, _keep, _room):
        answer = self._rig.answer(self._url, headers, body)
        answer = await answer if asyncio.iscoroutine(answer) else await asyncio.sleep(0, answer)
        status, headers, body = (answer, {}, b"") if isinstance(answer, int) else answer
        fields = {name.encode(): value.encode() for name, value in headers.items()}
        return SinkResponse(fields, bytearray(body), status, is_whole=True)


class Rig:
    def __init__(self, request, store, folder, rescan_seconds=BrokerServices.rescan_seconds):
        self.store_name = store
        self._rescan_seconds = rescan_seconds
        self.clock = ManualClock()
        self.answer = lambda _url, _headers, _body: 202
        self.name = "me"
        self.redis_settings = {}
        self.losses = []
        self.hanging = 0
        self.capacity = Capacity()
        self.triggers = ()
        self.broker = None
        self._folder = folder
        self._sinks = {}
        self._topic = f"t{secrets.token_hex(4)}"
        self._kafka = request.getfixturevalue("kafka_servers") if store == "Kafka" else None
        self._redis_port = request.getfixturevalue("redis_port") if store == "Redis" else None
        self.redis = redis.Redis(port=self._redis_port) if self._redis_port else None

    def replica(self, name):
        """Another instance on the same store, with the same clock, subscribers and list of losses."""
        other = copy.copy(self)
        other.name = name
        return other

    def trigger(self, name, delivery=PATIENT, url=None, **fields):
        subscriber = Endpoint(url or name)
        fields = {"ready": True, "reply": ITSELF} | fields
        group = f"{self._topic}.{name}" if self.redis or self._kafka else name
        return TriggerPlan(name, group, subscriber=subscriber, delivery=delivery, **fields)

    def start(self):
        self.services = BrokerServices(
            Limits(), clock=self.clock.for_the_broker(), rescan_seconds=self._rescan_seconds
        )
        self.recorder = BrokerRecorder("b", Telemetry())
        self.recorder.lost = lambda events, cause: (
            self.losses.append((events, cause)) if events != 0 else None
        )
        self.crashes = []
        self.recorder.crashed = self.crashes.append
        store = self._open_store()
        self.passed, pass_entry = 0, store.passed

        def count_and_pass(entry):
            self.passed += 1
            pass_entry(entry)

        store.passed = count_and_pass
        self.broker = Broker(BrokerPlan("b"), store, self.services, self.recorder, is_durable=True)
        self.configure(*self.triggers)
        self._task = asyncio.create_task(self.broker.run())

    def configure(self, *triggers):
        self.triggers = triggers
        self.broker.update(BrokerPlan("b", capacity=self.capacity, triggers=triggers), self.sink_at)

    async def stop(self):
        self.broker.stop(0)
        self.broker.close()
        await self._task
        assert self.crashes == []

    async def kill(self):
        """End the broker with nothing more written to its store, as `kill -9` would."""
        store = self.broker.store
        if self.redis:
            self.redis.acl_deluser(self.redis_user)
        else:
            await store.thread.close()
            store.thread.close = _do_nothing
        await self.stop()

    async def send(self, event_id, data=b"", **attributes):
        await self.broker.send(event(event_id, data, **attributes), {})

    def add_entry(self, event_id, data=b"", entry_id="*"):
        """Put an event that no gateway has read on Redis's stream, and return its id there."""
        fields = fields_for(records.pack(event(event_id, data), {}))
        return self.redis.execute_command("XADD", "s", entry_id, *fields)

    async def usage(self):
        await self.broker.monitor.measure_again()
        return self.broker.monitor.usage

    async def backlog(self):
        return sum(backlog.events for backlog in (await self.usage()).backlogs.values())

    async def listed(self, name):
        """The trigger, event id and reason of each event that is `parked` or `stranded`."""
        found, after = [], None
        while page := await getattr(self.broker.store, name).page(after):
            after = page[-1][0]
            found += [
                (
                    each.trigger,
                    records.unpack(each.record)[0].attributes["id"],
                    each.reason,
                )
                for _, each in page
            ]
        return found

    def is_at_rest(self):
        """Whether no refill or attempt is under way, whose wait would begin only after a jump in time."""
        runners = self.broker.dispatcher.runners.values()
        in_flight = sum(runner.attempts_in_flight for runner in runners)
        return in_flight == self.hanging and all(
            not runner.refill.reading.locked() and runner.seconds_until_refill() > 0 for runner in runners
        )

    async def time_out(self, seconds=30):
        """Stand in for a subscriber that hangs until this much has passed on the clock."""
        ended = asyncio.Event()

        def end():
            self.hanging -= 1
            ended.set()

        self.hanging += 1
        timer = self.clock.call_later(seconds, end)
        try:
            await ended.wait()
        finally:
            timer.cancel()
            self.hanging -= not ended.is_set()
        raise NoResponse(Reason.SINK_TIMEOUT, "the subscriber")

    async def let_pass(self, seconds, step=1):
        """Move the clock on in steps, and let the broker do what is due before and after each."""
        for _ in range(round(seconds / step)):
            await until(self.is_at_rest)
            await self.advance(step)
        await until(self.is_at_rest)

    async def advance(self, seconds):
        if self.redis:
            # Redis goes by its own clock, so its waiting entries are made older instead.
            for runner in list(self.broker.dispatcher.runners.values()):
                with contextlib.suppress(redis.ResponseError):
                    async with self.broker.store.using(runner.queue):
                        self._age_waiting_entries(runner.trigger.plan.group, seconds)
        self.clock.advance(seconds)
        await asyncio.sleep(0)

    def _age_waiting_entries(self, group, seconds):
        pipeline = self.redis.pipeline()
        for each in self.redis.xpending_range("s", group, "-", "+", 10_000, consumername=pending.WAITING):
            idle = each["time_since_delivered"]
            if idle < pending.DUE_IDLE_MILLISECONDS:
                older = idle + int(seconds * 1000)
                pipeline.xclaim(
                    "s", group, pending.WAITING, idle, [each["message_id"]], idle=older, justid=True
                )
        pipeline.execute()

    def sink_at(self, endpoint):
        return (
            self.broker
            if endpoint.broker
            else self._sinks.setdefault(endpoint.url, Subscribers(endpoint.url, self))
        )

    def _open_store(self):
        hooks = self.recorder.lost, self.services.clock
        notes = StartNotes(self._folder / "starts", self._topic)
        if self._redis_port:
            config = RedisConfig((("127.0.0.1", self._redis_port),), "s", self._topic)
            # Each start has a user of its own, with TriggerMesh's rights and what our own docs add.
            self.redis_user = secrets.token_hex(4)
            rights = "+@stream +client|id +info +wait ~s ~s.parked"
            self.redis.execute_command(f"ACL SETUSER {self.redis_user} on >secret {rights}")
            config = structs.replace(
                config, username=self.redis_user, password="secret", **self.redis_settings
            )
            return RedisStore(config, self.name, (), notes, *hooks)
        if self._kafka:
            config = KafkaConfig(client={"bootstrap.servers": self._kafka}, topic=self._topic)
            return KafkaStore(
                config, (), notes, hooks[0], self.services.memory.bytes_for_each_trigger, hooks[1]
            )
        if self.store_name == "Embedded":
            return SqliteStore(lambda: self._folder, *hooks, mark=self._folder.with_suffix(".mark"))
        return SqliteStore(None, *hooks)


class Log:
    """Answers with `status`, or what that gives for an id, and keeps the time and id of each attempt."""

    def __init__(self, rig, status):
        self.attempts, self.delivered, self.status, self._rig = [], [], status, rig
        rig.answer = self._answer

    def _answer(self, _url, headers, _body):
        self.attempts.append((self._rig.clock.elapsed, headers["ce-id"]))
        status = self.status(headers["ce-id"]) if callable(self.status) else self.status
        if status == 202:
            self.delivered.append(headers["ce-id"])
        return status

    @property
    def ids(self):
        return [event_id for _, event_id in self.attempts]

    async def next_attempt_after(self, seconds):
        """Move the clock on once the broker is at rest, and wait for the attempt that must then be due."""
        await until(self._rig.is_at_rest)
        before = len(self.attempts)
        await self._rig.advance(seconds)
        await until(lambda: len(self.attempts) > before)


def event(event_id, data=b"", **attributes):
    return Event({"specversion": "1.0", "id": str(event_id), "source": "s", "type": "t", **attributes}, data)


async def until(condition, seconds=60):
    """The first true result. The limit is far above what is expected: it is no measure of speed."""
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.001)


async def _do_nothing():
    pass
