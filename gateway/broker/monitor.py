"""Measures a broker's store, and acts on what it finds."""

import asyncio
import contextlib
import math
from copy import copy
from time import monotonic

from gateway.bounds.budget import Claim
from gateway.broker.cap import Cap
from gateway.broker.catching_up import CatchingUp
from gateway.broker.dispatcher import Dispatcher
from gateway.broker.giving_way import GivingWay
from gateway.broker.services import BrokerServices
from gateway.plan.model import BrokerPlan
from gateway.stores.errors import StoreError, StoreFull, StoreUnavailable
from gateway.stores.inventory import namespace_of
from gateway.stores.store import Store
from gateway.stores.usage import KEEP_REMOVED_SECONDS, Amount, Backlog, Usage
from gateway.telemetry.broker_recorder import BrokerRecorder
from gateway.telemetry.trigger_recorder import TriggerState

_INTERVAL_SECONDS = 1
_SHORTEST_PAUSE_SECONDS = 0.02
# However often it is asked, measuring takes at most a quarter of the time, until the pause reaches a second.
_PAUSE_TO_DURATION = 3
_REPORT_SECONDS = 0.5
# With no further event to try, nothing else would tell that the store takes writes again.
_REFUSED_WRITE_COUNTS_SECONDS = 60
# A Broker that is restored after a long time may come a little before its Triggers.
_TIME_FOR_A_RESTORE_SECONDS = 600


class Monitor:
    """Passes each measurement to the cap and to the operator, and drops the backlogs of removed triggers."""

    def __init__(
        self,
        plan: BrokerPlan,
        store: Store,
        cap: Cap,
        dispatcher: Dispatcher,
        services: BrokerServices,
        recorder: BrokerRecorder,
    ) -> None:
        self.plan = plan
        self.recorder = recorder
        self.retired_at: float | None = None
        """When it became a former store, which drops no backlog. None while it is in use."""
        self.is_closing = False
        """A successor may have the same recorder by now, so the triggers are no longer reported."""
        self.usage: Usage | None = None
        self.measured_at = -math.inf
        """When the last successful measurement began."""
        self.why_down: str | None = None
        """Why the last measurement failed, if it did."""
        self.has_tried = asyncio.Event()
        """Set once the first measurement has ended, even if it failed."""
        self.giving_way = GivingWay(cap, dispatcher, store.parked, self.full_name, recorder)
        self._store = store
        self._cap = cap
        self._catching_up = CatchingUp()
        self._services = services
        self._prefix = plan.trigger_prefix
        self._names: dict[str, str] = {}
        self._in_use_since = services.clock.steady()
        self._reported_at = -math.inf
        self._why_refused: str | None = None
        self._refused_at = -math.inf
        self._is_wanted = asyncio.Event()
        self._next_round: asyncio.Future[StoreError | None] | None = None
        self._has_ended = False

    @property
    def problem(self) -> str | None:
        """Why the store does not work, if it does not. One that can be measured may still refuse writes."""
        is_recent = self._services.clock.steady() - self._refused_at < _REFUSED_WRITE_COUNTS_SECONDS
        return self.why_down or (self._why_refused if is_recent else None)

    @property
    def _expendable(self) -> set[str]:
        return {trigger.group for trigger in self.plan.triggers if trigger.drops_oldest}

    def write_succeeded(self) -> None:
        self._why_refused = None

    def write_failed(self, error: BaseException) -> None:
        """Note a failed append, unless the fault lies with its events or its sender."""
        if isinstance(error, StoreUnavailable | StoreFull):
            self._why_refused, self._refused_at = str(error), self._services.clock.steady()

    def name_triggers_as_in(self, plan: BrokerPlan) -> None:
        """Learn from the broker's present triggers what to call those in the store, also in a former one.

        A successor has the plain name, so its first predecessor needs another. Otherwise a replay would take
        the one's events for the other's.
        """
        self._prefix = plan.trigger_prefix
        successors = [trigger for trigger in plan.triggers if trigger.generation]
        self._names = {each.stored_name: each.name for each in successors}
        self._names |= {each.name: f"{each.name}~first" for each in successors}

    def full_name(self, trigger: str) -> str:
        """Turn a trigger's name in the store, which may lack the namespace, into the one that people see."""
        namespace = namespace_of(self.plan.name)
        if namespace and "/" not in trigger:
            trigger = f"{self._prefix}{namespace}/{trigger}"
        return self._names.get(trigger, trigger)

    def trigger_states(self) -> dict[str, TriggerState]:
        """Describe, by name, each configured trigger and each removed one that still has events."""
        usage = self.usage
        if usage is None:
            return {}
        parked = self._parked(usage)
        backlogs = {
            self.full_name(each.trigger): each.backlog
            for each in usage.removed.values()
            if each.backlog.events
        }
        groups = {trigger.name: trigger.group for trigger in self.plan.triggers}
        backlogs |= {name: usage.backlogs.get(group, Backlog()) for name, group in groups.items()}
        near_retention = set(map(self.full_name, usage.near_retention))
        backed_up = self._cap.backed_up if self._cap.is_full else ()
        counted = usage.backlogs.keys() - self._expendable
        if self._cap.is_full and not backed_up and counted:
            # On Kafka no trigger holds events apart from the log, and the longest backlog fills the store.
            backed_up = {max(counted, key=lambda group: usage.backlogs[group].events)}
            backed_up = backed_up if self._cap.is_unread_the_cause else ()
        return {
            name: TriggerState(
                backlog=backlogs.get(name, Backlog()).events,
                oldest=backlogs.get(name, Backlog()).oldest,
                parked=parked.get(name, Amount()).events,
                is_backed_up=groups.get(name) in backed_up,
                is_removed=name not in groups,
                read_problem=usage.read_problems.get(groups.get(name, "")),
                is_near_retention=name in near_retention,
            )
            for name in backlogs.keys() | parked.keys()
        }

    async def measure_again(self) -> None:
        """Wait for a measurement that begins after this call. All who wait share it. Raises StoreError."""
        if self._has_ended:
            raise StoreUnavailable("the store is closed")
        if self._next_round is None:
            self._next_round = asyncio.get_running_loop().create_future()
            self._is_wanted.set()
        if error := await asyncio.shield(self._next_round):
            raise copy(error)

    async def run(self) -> None:
        """Measure every second, and sooner on request, until cancelled."""
        this_round = None
        try:
            while True:
                this_round, self._next_round = self._next_round, None
                self._is_wanted.clear()
                began = monotonic()
                failure = await self._measure()
                self.has_tried.set()
                if this_round:
                    this_round.set_result(failure)
                pause = min(
                    max((monotonic() - began) * _PAUSE_TO_DURATION, _SHORTEST_PAUSE_SECONDS),
                    _INTERVAL_SECONDS,
                )
                await asyncio.sleep(pause)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_INTERVAL_SECONDS - pause):
                        await self._is_wanted.wait()
        finally:
            self._has_ended = True
            self.has_tried.set()
            for waited_for in (this_round, self._next_round):
                if waited_for and not waited_for.done():
                    waited_for.set_result(StoreUnavailable("the store is closed"))

    async def _measure(self) -> StoreError | None:
        """Measure once, and return the error if the store is down."""
        began, stored_before = monotonic(), self._cap.confirmed_since_measurement
        # A store that is down must not sit on memory that the others need.
        memory = self.usage.memory_to_measure if self.usage and not self.why_down else 0
        try:
            with Claim(self._services.memory.large_reads.account_of(self.plan.name)) as room:
                if memory > 2**20:
                    await room.grow(memory)
                self.usage = usage = await self._store.maintain()
            self.measured_at = began
            parked = self._parked(usage)
            held = {
                trigger.group: usage.backlogs.get(trigger.group, Backlog()).held
                + parked.get(trigger.name, Amount())
                for trigger in self.plan.triggers
            }
            now = self._services.clock.wall()
            counted = self._catching_up.without_history(usage, self.plan, held, now)
            self._cap.measured(counted, stored_before, held, self._expendable)
            self.recorder.stored.add(stored_before.events)
            self._report(usage)
            await self.giving_way.measured(held, self._expendable, parked)
            if self.retired_at is not None:
                self._in_use_since = self._services.clock.steady()
            elif self._services.clock.steady() - self._in_use_since > _TIME_FOR_A_RESTORE_SECONDS:
                await self._drop_expired_backlogs(usage)
        except StoreError as error:
            return self._store_is_down(error)
        except Exception:
            # Users choose a store's server, so no response from it may end this process's other brokers.
            self.recorder.crashed("the upkeep of the store")
            return self._store_is_down(StoreUnavailable("its answer is not understood"))
        return None

    def _store_is_down(self, error: StoreError) -> StoreError:
        self.why_down = str(error)
        self.recorder.store_is_down(self.why_down)
        return error.with_traceback(None)

    def _report(self, usage: Usage) -> None:
        if self.why_down:
            # The outage that has just ended explains the writes that failed in it.
            self.why_down = self._why_refused = None
        self.recorder.store_is_up()
        self.recorder.warn(usage.warnings)
        self.recorder.pinned_by(usage.pinned_by)
        for trigger in usage.displaced:
            self.recorder.displaced(self.full_name(trigger))
        if monotonic() - self._reported_at >= _REPORT_SECONDS and not self.is_closing:
            self._reported_at = monotonic()
            self.recorder.measured(self.trigger_states())

    async def _drop_expired_backlogs(self, usage: Usage) -> None:
        now = self._services.clock.steady()
        for group, removed in usage.removed.items():
            if now - removed.removed_at > KEEP_REMOVED_SECONDS and await self._store.drop_backlog(group):
                name = self.full_name(removed.trigger)
                cause = f"the backlog of the removed trigger {name} was dropped: seven days have passed"
                self.recorder.lost(removed.backlog.events, cause)

    def _parked(self, usage: Usage) -> dict[str, Amount]:
        return {self.full_name(name): amount for name, amount in usage.parked.items()}
