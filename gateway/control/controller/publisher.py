"""Reads and writes the Plans of the edge pods and the broker pods."""

import asyncio
from collections.abc import Callable

from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.settings import ControllerSettings
from gateway.control.feeds.plan_secret import PlanSecret, fitted_to_a_secret
from gateway.control.kube.api import Api, ApiError
from gateway.control.resolver.catalog import Pods
from gateway.control.resolver.driver import Resolution
from gateway.plan import partition
from gateway.plan.codec import size_of
from gateway.plan.model import Plan
from gateway.telemetry.logs import LogThrottle, log

_SECONDS_FOR_A_WATCH = 2


class Publisher:
    """Writes each Plan to its Secret, and reads the last ones back for the resolver.

    If one of the Secrets is deleted, the latest resolution in memory takes its place.
    """

    def __init__(
        self, api: Api, settings: ControllerSettings, changed: Callable[[], None], metrics: ControllerMetrics
    ) -> None:
        self._metrics = metrics
        self._throttle = LogThrottle()
        self._latest: Resolution | None = None
        # The brokers' Plan is written first, so that a source never points at a broker that is not there yet.
        names = {Pods.BROKER: settings.broker_secret, Pods.EDGE: settings.plan_secret}
        self._secrets = {pods: PlanSecret(api, *name, changed) for pods, name in names.items() if name}
        self.informers = [secret.informer for secret in self._secrets.values()]

    @property
    def can_publish(self) -> bool:
        """Whether the watch of the edge's Secret is current. The brokers' Secret is not waited for."""
        return self._secrets[Pods.EDGE].informer.current

    def previous_plan(self) -> Plan | None:
        edge = self._previous_part(Pods.EDGE)
        if edge is None:
            return None
        return partition.joined(edge, self._previous_part(Pods.BROKER) or Plan(b"", ()))

    async def publish(self, resolution: Resolution, is_leader: Callable[[], bool]) -> None:
        """Write each Plan that differs. Raises ApiError, but only after it has tried both."""
        self._latest = resolution
        await self._publish_edge_first_in_an_upgrade(resolution, is_leader)
        failure = None
        for pods in self._secrets:
            try:
                await self._publish_part(pods, resolution, is_leader)
            except ApiError as error:
                if error.status == 409:
                    # Another leader has written, so this resolution started from an old Plan.
                    raise
                failure = error
        if failure:
            raise failure

    async def _publish_edge_first_in_an_upgrade(
        self, resolution: Resolution, is_leader: Callable[[], bool]
    ) -> None:
        """If the brokers' published Plan has no key for relays yet, write the edge's Plan before theirs.

        A broker with that key strips the identity from events that come from an edge pod without it.
        """
        published = self._secrets[Pods.BROKER].plan if Pods.BROKER in self._secrets else None
        if published and not published.password_key and is_leader():
            await self._publish_part(Pods.EDGE, resolution, is_leader)
            await asyncio.sleep(_SECONDS_FOR_A_WATCH)

    async def _publish_part(self, pods: Pods, resolution: Resolution, is_leader: Callable[[], bool]) -> None:
        secret = self._secrets[pods]
        part = pods.part_of(resolution.plan)
        self._metrics.plan_bytes.labels(pods).set(size_of(part.without_not_ready()))
        if error := secret.informer.error:
            raise ApiError(error.status, str(error))
        part = fitted_to_a_secret(part)
        if is_leader() and part != secret.plan:
            await secret.write(part)
            self._metrics.writes.labels("plan").inc()
            if self._throttle.allows(pods):
                log.info("Plan published", plan=pods, sources=len(part.sources))

    def _previous_part(self, pods: Pods) -> Plan | None:
        published = self._secrets[pods].plan if pods in self._secrets else None
        return published or (pods.part_of(self._latest.plan) if self._latest else None)
