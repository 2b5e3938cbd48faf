"""Follows the Plan that the controller publishes in a Secret."""

import asyncio
from contextlib import aclosing

from gateway.broker.brokers import Brokers
from gateway.errors import ConfigError
from gateway.feeds.feed import Feed, Stale
from gateway.feeds.plan_secret import PlanSecret
from gateway.kube.api import connect
from gateway.kube.informer import changes
from gateway.kube.lease import Lease

_LEASE_SECONDS = 15


class ClusterFeed:
    """Yields each Plan in the Secret. If one has schedules, the pod competes for the Lease to send them."""

    def __init__(self, namespace: str, name: str) -> None:
        self._name = namespace, name
        self._lease: Lease | None = None

    def leads(self) -> bool:
        """Whether this pod is the one that sends the Plan's scheduled events."""
        return self._lease is not None and self._lease.held

    async def follow(self, brokers: Brokers) -> Feed:
        changed, has_schedules = asyncio.Event(), asyncio.Event()
        async with connect() as api:
            secret = PlanSecret(api, *self._name, changed.set)
            lease = self._lease = Lease(api, *self._name, _LEASE_SECONDS, lambda: None)

            async def stand_for_election() -> None:
                # Edge pods never get a schedule, and may write nothing.
                await has_schedules.wait()
                await lease.run()

            try:
                async with aclosing(changes(changed, secret.informer.run(), stand_for_election())) as updates:
                    async for _ in updates:
                        try:
                            plan = secret.read()
                        except ConfigError as error:
                            yield Stale(error.args)
                        else:
                            if plan.schedules:
                                has_schedules.set()
                            yield plan
            finally:
                if lease.held:
                    await lease.release()
