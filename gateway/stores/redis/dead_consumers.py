"""Deletes the consumers of gateway replicas that are gone. Each pod has a new name, so they would pile up.

Deleting a consumer drops its pending entries, and no stream command deletes only an empty one. So the replica
must surely be gone: a live one shows itself every half minute, and a dead one is watched for minutes.
"""

from collections import defaultdict
from contextlib import suppress

from gateway.stores.errors import NotPermitted
from gateway.stores.redis import pending
from gateway.stores.redis.client import translated
from gateway.stores.redis.session import Session
from gateway.stores.redis.survey import GroupState, Survey
from gateway.stores.store import OnLoss

_SHOW_MILLISECONDS = 30_000
_WATCH_SECONDS = 120
# A longer pause between surveys is an outage, in which a live replica could not show itself either.
_LONGEST_ROUND_SECONDS = 5
_IDLE_TIMEOUTS = 4
_MOST_AT_ONCE = 1000
_AFTER_EVERY_ID = f"{2**63}-0"


class DeadConsumers:
    def __init__(self, session: Session, on_loss: OnLoss) -> None:
        self._session = session
        self._on_loss = on_loss
        self._quiet: dict[bytes, tuple[int, float]] = {}
        """By name, its idle time at the last survey, and for how many seconds that has only grown."""
        self._surveyed_at = 0.0

    async def sweep(self, survey: Survey, now: float) -> None:
        session, groups_of = self._session, defaultdict[bytes, list[GroupState]](list)
        for group in survey.groups.values():
            for name in group.consumers:
                if name.startswith(pending.CONSUMER_PREFIX) and name != pending.WAITING:
                    groups_of[name].append(group)
        passed, self._surveyed_at = min(now - self._surveyed_at, _LONGEST_ROUND_SECONDS), now
        before, self._quiet, dead = self._quiet, {}, []
        for name, groups in groups_of.items():
            idle = min(group.consumers[name] for group in groups)
            if name == session.consumer:
                if idle >= min(_SHOW_MILLISECONDS, session.timeout / 4):
                    # This reads nothing, and resets the idle time.
                    await session.redis.xreadgroup(
                        groups[0].raw_name, name, {session.stream.key: _AFTER_EVERY_ID}
                    )
                continue
            was_idle, seconds = before.get(name, (idle, 0))
            self._quiet[name] = idle, seconds + passed if idle > was_idle else 0
            if self._quiet[name][1] >= _WATCH_SECONDS and idle >= _IDLE_TIMEOUTS * session.timeout:
                dead += [(group, name) for group in groups if name not in group.pending]
        if dead:
            await self._delete(dead[:_MOST_AT_ONCE])

    async def _delete(self, dead: list[tuple[GroupState, bytes]]) -> None:
        pipeline = self._session.redis.pipeline(transaction=False)
        for group, name in dead:
            pipeline.xgroup_delconsumer(self._session.stream.key, group.raw_name, name)
        with suppress(NotPermitted), translated():
            if dropped := sum(await pipeline.execute()):
                self._on_loss(dropped, "a replica came back just as its consumer was deleted from Redis")
