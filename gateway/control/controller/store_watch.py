"""Watches the broker pods' reports on their stores, and clears away those of pods that are gone."""

import asyncio
from collections.abc import Callable
from time import monotonic

from gateway.control.controller.store_states import UNREADABLE, ReceivedReports
from gateway.control.feeds.store_reports import ANNOTATION_PREFIX, reports_lease, write_reports
from gateway.control.kube.api import Api, ApiError, Json
from gateway.control.kube.informer import Informer, Name
from gateway.control.kube.lease import LEASES
from gateway.control.resolver.driver import Resolution
from gateway.control.resolver.status import Status
from gateway.telemetry.logs import LogThrottle, log

_REFRESH_SECONDS = 1
_MAINTAIN_SECONDS = 5


class StoreWatch:
    """Follows the stores' states, and calls `changed` when one changes. A mere renewal changes none.

    The caller must run both `informer` and `run`.
    """

    def __init__(
        self,
        api: Api,
        broker_plan_secret: Name,
        is_leader: Callable[[], bool],
        changed: Callable[[], None],
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._api = api
        self._name = namespace, name = reports_lease(broker_plan_secret)
        self._is_leader = is_leader
        self._changed = changed
        self._clock = clock
        self._throttle = LogThrottle()
        self._reports = ReceivedReports(clock())
        self._states = self._reports.states(clock())
        self._has_stores = False
        self._was_current: bool | None = None
        self.informer = Informer(api, LEASES, namespace, _reports_in, self._refresh_soon, name=name)

    def statuses_of(self, resolution: Resolution) -> list[Status]:
        """Return the resolution's statuses, with the state of each store."""
        self._has_stores = any(broker.store for broker in resolution.plan.brokers)
        return self._states.added_to(resolution.statuses, resolution.plan)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_lease_maintained())
            while True:
                await asyncio.sleep(_REFRESH_SECONDS)
                self.refresh()

    def _refresh_soon(self) -> None:
        # The informer tells of a new list just before it has stored it.
        asyncio.get_running_loop().call_soon(self.refresh)

    def refresh(self) -> None:
        """Work out the stores' states again, from the informer's reports and the time that has passed."""
        now, informer = self._clock(), self.informer
        self._reports.update(informer.objects.get(self._name, {}), now)
        if not informer.current:
            self._reports.restart_timeouts(now)
        if not self._has_stores:
            self._reports.expect_no_report(now)
        states = UNREADABLE if informer.is_denied else self._reports.states(now)
        is_current = informer.current if informer.synced or informer.error else None
        if (states, is_current) != (self._states, self._was_current):
            self._states, self._was_current = states, is_current
            self._changed()

    async def _keep_lease_maintained(self) -> None:
        while True:
            await asyncio.sleep(_MAINTAIN_SECONDS)
            try:
                await self.maintain_lease()
            except ApiError as error:
                if self._throttle.allows(error.status):
                    log.warning("cannot keep up the Lease of the stores' reports", problem=str(error))

    async def maintain_lease(self) -> None:
        """Make the Lease if it is missing, since the pods may not, and remove the reports that expired."""
        if not (self._is_leader() and self.informer.current):
            return
        if self._name not in self.informer.objects:
            blank = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": {"name": self._name[1]}}
            await self._api.write("PATCH", LEASES.path(*self._name), blank, "application/apply-patch+yaml")
        elif expired := self._reports.expired(self._clock()):
            await write_reports(self._api, self._name, dict.fromkeys(expired))


def _reports_in(lease: Json) -> dict[str, str]:
    annotations = lease["metadata"].get("annotations") or {}
    return {key: text for key, text in annotations.items() if key.startswith(ANNOTATION_PREFIX)}
