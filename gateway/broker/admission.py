"""Decides whether a store near its cap takes some records, by the rules in `cap`."""

from collections.abc import Collection, Sequence
from time import monotonic

from gateway.broker.cap import MOST_CAPS_FOR_REPLIES, Cap
from gateway.broker.dispatcher import Dispatcher
from gateway.broker.monitor import Monitor
from gateway.broker.stores.errors import RecordTooLarge, StoreError, StoreFull
from gateway.broker.stores.usage import Amount
from gateway.errors import Reason

_REPLY_WAIT_SECONDS = 1
_WAIT_FOR_THE_READER_SECONDS = 5
# A refusal may rest on a measurement of this age, so that a flood of them stays cheap.
_FRESH_SECONDS = 0.1


class RepliesMultiply(StoreError):
    """Replies have filled all the room that they may have, and only more replies could free any."""

    reason = Reason.BODY_TOO_LARGE


class Admission:
    """Makes an append that does not fit under the cap wait, and then lets it through or refuses it."""

    def __init__(self, cap: Cap, dispatcher: Dispatcher, monitor: Monitor) -> None:
        self._cap = cap
        self._dispatcher = dispatcher
        self._monitor = monitor

    async def wait_for_room(self, packed: Sequence[bytes], size: int, *, is_reply: bool) -> None:
        """Return once the records may be appended. Raises StoreError."""
        cap, monitor, events = self._cap, self._monitor, len(packed)
        if not cap.could_ever_fit(events, size, cap.caps_for_replies if is_reply else 1):
            raise RecordTooLarge(cap.capacity.max_bytes if size > cap.capacity.max_bytes else None)
        began = monotonic()
        patience = max(cap.capacity.wait_for_room, _REPLY_WAIT_SECONDS if is_reply else 0)
        matched = await self._dispatcher.matching(packed)
        while not cap.fits(events, size, cap.caps_for_replies if is_reply else 1):
            blockers = cap.backed_up & matched
            if not blockers and cap.fits_beyond_the_cap(events, size):
                return
            if is_reply and monitor.usage and monitor.usage.backlogs_stay_unread:
                # In such a store only a delivery frees room, and this reply is what lets one finish.
                return
            if is_reply and self._raise_limit_if_gridlocked(blockers):
                continue
            # With no blocker, there is room again once the filters have seen the unread events.
            waits_for_the_reader = not blockers and (is_reply or not cap.is_unread_the_cause)
            is_out_of_time = monotonic() - began >= (
                _WAIT_FOR_THE_READER_SECONDS if waits_for_the_reader else patience
            )
            is_fresh = monitor.measured_at >= began - _FRESH_SECONDS
            if (
                is_out_of_time
                and is_fresh
                and not (blockers and await self._try_to_drop_a_backlog(events, size))
            ):
                cap.refused()
                raise StoreFull(self._explain(blockers))
            await monitor.measure_again()

    def _raise_limit_if_gridlocked(self, blockers: Collection[str]) -> bool:
        """Let replies use one more cap if no delivery can free room, and return whether the limit rose.

        `blockers` are the backed-up triggers that match the reply. Raises RepliesMultiply once the limit can
        rise no further.
        """
        cap, runners, usage = self._cap, self._dispatcher.runners, self._monitor.usage
        backlogs = usage.backlogs if usage else {}
        with_backlog = {
            group for group in cap.backed_up & runners.keys() & backlogs.keys() if backlogs[group].events
        }
        if not (blockers and all(runners[group].delivery.waits_for_room for group in with_backlog)):
            return False
        if cap.caps_for_replies < MOST_CAPS_FOR_REPLIES:
            cap.caps_for_replies += 1
            return True
        # A trigger that holds only parked events waits for an operator, and the reply waits with it.
        if with_backlog.issuperset(blockers):
            raise RepliesMultiply(
                f"replies have filled {MOST_CAPS_FOR_REPLIES} times the cap, and are multiplying"
            )
        return False

    async def _try_to_drop_a_backlog(self, events: int, size: int) -> bool:
        """Drop a removed trigger's backlog, but only if those backlogs are what leaves no room."""
        usage = self._monitor.usage
        assert usage
        live = [*(backlog.held for backlog in usage.backlogs.values()), *usage.parked.values()]
        needed = sum(live, Amount(events, size))
        return (
            self._cap.could_ever_fit(needed.events, needed.size, 1)
            and await self._monitor.drop_a_removed_backlog()
        )

    def _explain(self, blockers: Collection[str]) -> str:
        runners = self._dispatcher.runners
        names = sorted(runners[group].trigger.plan.name for group in blockers if group in runners)
        whose = (
            f", and {', '.join(names[:5])} {'is' if len(names) == 1 else 'are'} backed up" if names else ""
        )
        return f"unfinished and parked events are at the cap{whose}"
