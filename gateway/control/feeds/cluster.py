"""Follows the Plan that the controller publishes in a Secret."""

import asyncio
from contextlib import aclosing

from gateway.broker.brokers import Brokers
from gateway.control.feeds.feed import Feed, Stale
from gateway.control.feeds.plan_secret import PlanSecret
from gateway.control.feeds.store_reports import StoreReporter, reports_lease
from gateway.control.kube.api import connect
from gateway.control.kube.informer import changes
from gateway.control.kube.lease import Lease
from gateway.errors import ConfigError

_LEASE_SECONDS = 15


class ClusterFeed:
    """Yields each Plan in the Secret.

    Once a Plan has schedules, the pod competes for the Lease to send them. Once it has run one with brokers,
    it reports on their stores. Edge pods get neither, and may write nothing.
    """

    def __init__(self, namespace: str, name: str) -> None:
        self._name = namespace, name
        self._lease: Lease | None = None

    def leads(self) -> bool:
        """Whether this pod is the one that sends the Plan's scheduled events."""
        return self._lease is not None and self._lease.held

    async def follow(self, brokers: Brokers) -> Feed:
        changed, has_schedules, runs_brokers = asyncio.Event(), asyncio.Event(), asyncio.Event()
        async with connect() as api:
            secret = PlanSecret(api, *self._name, changed.set)
            lease = self._lease = Lease(api, *self._name, _LEASE_SECONDS, lambda: None)
            reporter = StoreReporter(api, reports_lease(self._name), brokers.instance_name, brokers.health)

            async def stand_for_election() -> None:
                await has_schedules.wait()
                await lease.run()

            async def report_on_stores() -> None:
                await runs_brokers.wait()
                await reporter.run()

            background = secret.informer.run(), stand_for_election(), report_on_stores()
            try:
                async with aclosing(changes(changed, *background)) as updates:
                    async for _ in updates:
                        try:
                            plan = secret.read()
                        except ConfigError as error:
                            yield Stale(error.args)
                        else:
                            if plan.schedules:
                                has_schedules.set()
                            yield plan
                            if plan.brokers:
                                runs_brokers.set()
            finally:
                if lease.held:
                    await lease.release()
                await reporter.sign_off()
