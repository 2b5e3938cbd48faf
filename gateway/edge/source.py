"""A source as it runs: its part of the Plan, and the state that outlives a swap."""

import math
import time

from gateway.delivery.sink import Sink
from gateway.edge.auth.users import Users
from gateway.edge.bucket import TokenBucket
from gateway.errors import Reason, Refusal
from gateway.plan.model import SourcePlan
from gateway.telemetry.recorder import Recorder


class Source:
    def __init__(
        self,
        plan: SourcePlan,
        password_key: bytes,
        sink: Sink | None,
        recorder: Recorder,
        before: "Source | None",
    ) -> None:
        self.plan = plan
        self.name = plan.name
        self.sink = sink
        self.recorder = recorder
        self.users = None if plan.logins is None else Users(plan.name, plan.logins, password_key)
        self._bucket: TokenBucket | None = None
        if limit := plan.rate_limit:
            self._bucket = (before and before._bucket) or TokenBucket(
                limit.per_second, limit.burst, time.monotonic()
            )
            self._bucket.resize(limit.per_second, limit.burst, time.monotonic())

    def spend_token(self) -> None:
        if self._bucket and (wait := self._bucket.take(time.monotonic())):
            limit = self.plan.rate_limit
            assert limit
            in_nanos = limit.retry_after_in_unix_nanos
            raise Refusal(
                Reason.RATE_LIMITED,
                f"This source takes {limit.per_second} events a second. Send again after Retry-After.",
                retry_after=time.time_ns() + int(wait * 1e9) if in_nanos else math.ceil(wait),
            )

    def charge_for_batch(self, events: int) -> None:
        """The token that let the batch in pays for its first event."""
        if self._bucket and events > 1:
            self._bucket.charge(events - 1, time.monotonic())
