"""Decides whether an append may go ahead when the store is near its cap, by the rules in `cap`."""

from collections.abc import Collection, Sequence
from time import monotonic

from gateway.broker.cap import CAPS_FOR_REPLIES, ROW_BYTES, Cap
from gateway.broker.dispatcher import Dispatcher
from gateway.broker.monitor import Monitor
from gateway.stores.errors import RecordTooLarge, StoreFull

_REPLY_WAIT_SECONDS = 1
_WAIT_FOR_ROOM_SECONDS = 5
# A refusal may rest on a measurement of this age, so that a flood of them stays cheap.
_FRESH_SECONDS = 0.1


class Admission:
    """Makes an append that does not fit under the cap wait, and then lets it through or refuses it."""

    def __init__(self, cap: Cap, dispatcher: Dispatcher, monitor: Monitor) -> None:
        self._cap = cap
        self._dispatcher = dispatcher
        self._monitor = monitor

    async def wait_for_room(self, packed: Sequence[bytes], *, is_reply: bool) -> int:
        """Return the size to count the records at, once they may be appended. Raises StoreError."""
        cap, monitor, events = self._cap, self._monitor, len(packed)
        began = monotonic()
        matched = await self._dispatcher.count_matches(packed)
        size = sum(map(len, packed)) + matched.total() * ROW_BYTES
        if cap.fraction_of_cap(events, size) > (CAPS_FOR_REPLIES if is_reply else 1):
            raise RecordTooLarge(cap.capacity.max_bytes if size > cap.capacity.max_bytes else None)
        patience = max(cap.capacity.wait_for_room, _REPLY_WAIT_SECONDS if is_reply else 0)
        while not cap.fits(events, size, 1):
            blockers = cap.backed_up & matched.keys()
            if not blockers and cap.fits_beyond_the_cap(events, size):
                break
            if is_reply and self._takes_a_reply(events, size, blockers):
                break
            # With no blocker, there is room again once the filters have seen the unread events.
            expects_room = monitor.giving_way.ask_for_room(events, size) or (
                not blockers and (is_reply or not cap.is_unread_the_cause)
            )
            is_out_of_time = monotonic() - began >= (_WAIT_FOR_ROOM_SECONDS if expects_room else patience)
            if is_out_of_time and monitor.measured_at >= began - _FRESH_SECONDS:
                cap.refused()
                raise StoreFull(self._explain(blockers))
            await self._measure_and_give_way(events, size)
        return size

    async def make_room_in_the_store(self, events: int, size: int, *, began: float) -> bool:
        """After the disk or Redis had no room, let expendable triggers give way. Return whether to try again.

        Raises StoreError.
        """
        usage, triggers = self._monitor.usage, self._monitor.plan.triggers
        if usage is None or usage.backlogs_stay_unread or not any(each.drops_oldest for each in triggers):
            return False
        self._monitor.giving_way.ask_for_room(events, size, has_run_out=True)
        await self._measure_and_give_way(events, size)
        return monotonic() - began < _WAIT_FOR_ROOM_SECONDS and self._monitor.giving_way.has_given_way

    async def _measure_and_give_way(self, events: int, size: int) -> None:
        await self._monitor.measure_again()
        await self._monitor.giving_way.make_room(events, size)

    def _takes_a_reply(self, events: int, size: int, blockers: set[str]) -> bool:
        """Whether a reply may go beyond the cap. `blockers` are the backed-up triggers that match it."""
        usage, runners = self._monitor.usage, self._dispatcher.runners
        if usage is None or usage.backlogs_stay_unread:
            # In such a store only a delivery frees room, and this reply is what lets one finish.
            return True
        is_one_stuck = any(
            usage.backlogs[group].events and not runners[group].delivery.sender.last_event_was_taken
            for group in runners.keys() & usage.backlogs.keys() & blockers
        )
        return not is_one_stuck and self._cap.fits(events, size, CAPS_FOR_REPLIES)

    def _explain(self, blockers: Collection[str]) -> str:
        runners = self._dispatcher.runners
        names = sorted(runners[group].trigger.plan.name for group in blockers if group in runners)
        whose = (
            f", and {', '.join(names[:5])} {'is' if len(names) == 1 else 'are'} backed up" if names else ""
        )
        return f"unfinished and parked events are at the cap{whose}"
