"""The controller's loop: on any change, resolve everything."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from gateway.control.controller.holdings_secret import HoldingsSecret
from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.publisher import Publisher
from gateway.control.controller.settings import ControllerSettings
from gateway.control.controller.statuses import StatusWriter
from gateway.control.controller.store_watch import StoreWatch
from gateway.control.controller.token_issuer import TokenIssuer
from gateway.control.controller.token_keeper import TokenKeeper
from gateway.control.controller.token_ledger import TokenLedger
from gateway.control.controller.view import ClusterView, Snapshot
from gateway.control.kube.api import Api, ApiError
from gateway.control.kube.lease import Lease
from gateway.control.resolver.catalog import Catalog, UnreadKinds
from gateway.control.resolver.driver import Resolution, resolve
from gateway.control.resolver.names.holdings import Holdings
from gateway.control.resolver.status import Status
from gateway.plan.model import Plan
from gateway.telemetry.logs import LogThrottle, log

_SETTLE_SECONDS = 0.05
_RETRY_SECONDS = 0.5
# How long the very first Plan waits for a namespace or a kind that cannot be read.
_FIRST_PLAN_SECONDS = 30


class Reconciler:
    """Resolves the cluster after each change, and publishes the result while it holds the Lease.

    Creating one starts its watches and its loop in the task group. It competes for the Lease only once it has
    read enough of the cluster to publish a Plan.
    """

    def __init__(
        self, api: Api, settings: ControllerSettings, metrics: ControllerMetrics, tasks: asyncio.TaskGroup
    ) -> None:
        self._settings = settings.resolver
        self._metrics = metrics
        self._tasks = tasks
        self._throttle = LogThrottle()
        self._started = monotonic()
        self._is_candidate = False
        self._unread: dict[str, bool] = {}
        self._unread_kinds: UnreadKinds = {}
        self._changed = asyncio.Event()
        changed = self._changed.set
        self.lease = Lease(api, *settings.plan_secret, settings.lease_seconds, changed)
        self._publisher = Publisher(api, settings, changed, metrics)
        self._view = ClusterView(api, settings, changed, tasks)
        self._statuses = StatusWriter(api, self._is_leader, changed, metrics)
        issuer = TokenIssuer(api, settings.token_seconds)
        ledger = TokenLedger(settings.renew_tokens_after)
        self._tokens = TokenKeeper(issuer.issue, ledger, self._is_leader, changed, metrics)
        self._informers = [*self._publisher.informers, *self._view.informers]
        self._holdings: HoldingsSecret | None = None
        self._stores: StoreWatch | None = None
        if settings.broker_secret:
            self._holdings = HoldingsSecret(api, settings.broker_secret, changed)
            self._stores = StoreWatch(api, settings.broker_secret, self._is_leader, changed)
            self._informers += self._holdings.informer, self._stores.informer
            tasks.create_task(self._stores.run(), name="follow stores")
        metrics.leader.set_function(self._is_leader)
        for informer in self._informers:
            tasks.create_task(informer.run(), name="watch")
        tasks.create_task(self._statuses.run(), name="write statuses")
        if settings.resolver.cluster and settings.resolver.cluster.oidc:
            tasks.create_task(self._tokens.run(), name="keep tokens")
        tasks.create_task(self._loop(), name="reconcile")

    def why_not_ready(self) -> str | None:
        return None if self._is_candidate else "waiting for the cache to sync"

    def _is_leader(self) -> bool:
        return self.lease.held

    async def _loop(self) -> None:
        while await self._changed.wait():
            await asyncio.sleep(_SETTLE_SECONDS)
            self._changed.clear()
            all_have_responded = all(each.synced or each.error for each in self._informers)
            needs_retry = (
                all_have_responded and self._publisher.can_publish and not await self._try_to_reconcile()
            )
            self._metrics.behind.set(needs_retry or not all(each.current for each in self._informers))
            if needs_retry:
                await asyncio.sleep(_RETRY_SECONDS)
                self._changed.set()

    async def _try_to_reconcile(self) -> bool:
        """Make one pass, and log a failure. Return False if it must be retried even without a change."""
        try:
            return await self._reconcile()
        except ApiError as error:
            if error.status == 409:
                self._changed.set()
                return True
            if self._throttle.allows(error.status):
                log.error("cannot publish the Plan", problem=str(error))
        except Exception:
            if self._throttle.allows("crashed"):
                log.exception("reconciling crashed, and is tried again")
        return False

    async def _reconcile(self) -> bool:
        snapshot = await self._view.snapshot()
        self._report_unread_namespaces(snapshot)
        self._report_unread_kinds(snapshot)
        is_transient = any(self._unread.values()) or any(
            each.is_transient for each in snapshot.unread_kinds.values()
        )
        previous = self._publisher.previous_plan()
        if previous:
            # Keep the published key. With a key of its own, each new leader would change every HMAC.
            self._settings = replace(self._settings, password_key=previous.password_key)
        elif is_transient and monotonic() - self._started < _FIRST_PLAN_SECONDS:
            return False
        if not self._is_candidate:
            # Only now, so that a replica that cannot publish never holds the Lease.
            self._is_candidate = True
            self._tasks.create_task(self.lease.run(), name="lease")

        catalog = snapshot.catalog.with_tokens(self._tokens.tokens(previous))
        resolution, are_names_saved = await self._resolve_and_reserve(catalog, previous)
        self._tokens.want(resolution.wanted_tokens)
        statuses = self._stores.statuses_of(resolution) if self._stores else resolution.statuses
        self._count(statuses)
        await self._publisher.publish(resolution, self._is_leader)
        # After the Plans, so that Ready is never ahead of them.
        self._statuses.want(
            (snapshot.watched[status.key], status)
            for status in statuses
            if self._is_leader() and not any(problem.is_provisional for problem in status.problems)
        )
        return are_names_saved and not snapshot.needs_retry

    async def _resolve_and_reserve(self, catalog: Catalog, previous: Plan | None) -> tuple[Resolution, bool]:
        """Resolve, and store the reserved names before any Plan uses them. Also return whether that worked.

        If it did not, only the resources that ask for a new name are closed.
        """
        secret = self._holdings
        before = Holdings().with_plan(previous, in_cluster=True) if previous else Holdings()
        if secret:
            before = secret.load(before)
        resolution = resolve(catalog, self._settings, before)
        if secret is None or before.problem or not self._is_leader():
            return resolution, True
        saved = await secret.save(before, resolution.holdings)
        if saved.problem is None:
            return resolution, True
        if self._throttle.allows("reserving"):
            log.error("cannot save the reserved names", problem=saved.problem)
        return resolve(catalog, self._settings, saved), False

    def _report_unread_namespaces(self, snapshot: Snapshot) -> None:
        is_transient: dict[str, bool] = {}
        for (_, namespace), unread in snapshot.unread_namespaces.items():
            is_transient[namespace] = unread.is_transient and is_transient.get(namespace, True)
        for namespace, is_kept in is_transient.items() - self._unread.items():
            self._metrics.namespace_unreadable.labels(namespace).set(1)
            result = "its last Plan stays" if is_kept else "its resources are closed"
            log.error("cannot read a namespace", namespace=namespace, result=result)
        for namespace in self._unread.keys() - is_transient.keys():
            self._metrics.namespace_unreadable.remove(namespace)
            log.info("namespace is readable again", namespace=namespace)
        self._unread = is_transient

    def _report_unread_kinds(self, snapshot: Snapshot) -> None:
        # Where the whole namespace is unread, that has been reported instead.
        unread = {key: why for key, why in snapshot.unread_kinds.items() if key[1] not in self._unread}
        for (model, namespace), why in unread.items() - self._unread_kinds.items():
            result = "its resources stay as they were" if why.is_transient else "its resources are closed"
            log.error(
                "cannot read a kind", kind=model.KIND, namespace=namespace, problem=why.message, result=result
            )
        self._unread_kinds = unread

    def _count(self, statuses: Sequence[Status]) -> None:
        counts = Counter((status.key.shown_kind, str(status.ready).lower()) for status in statuses)
        self._metrics.resources.clear()
        for labels, count in counts.items():
            self._metrics.resources.labels(*labels).set(count)
