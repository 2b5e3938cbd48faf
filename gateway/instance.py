"""One running gateway: its wiring, the swap of a Plan, and the order of a drain."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateway import __version__
from gateway.admin.server import admin_server
from gateway.delivery.client import SinkClient, SinkSettings
from gateway.delivery.networks import Network
from gateway.edge.edge import Edge
from gateway.errors import ConfigError
from gateway.feeds.feed import Feed, Stale
from gateway.plan.model import Plan
from gateway.server.clients import ClientResolver
from gateway.server.connection_table import ConnectionTable, fit_file_limit
from gateway.server.limits import Limits
from gateway.server.listener import Bind, Listener
from gateway.server.tls import Certificate
from gateway.telemetry.logs import LogThrottle, log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.recorder import Recorder


@dataclass(frozen=True)
class InstanceSettings:
    public: Bind
    internal: Bind
    admin: Bind
    limits: Limits = field(default_factory=Limits)
    sinks: SinkSettings = field(default_factory=SinkSettings)
    trusted_proxies: tuple[Network, ...] = ()
    tls_files: tuple[Path, Path] | None = None
    drain_seconds: float = 35


class Instance:
    def __init__(self, settings: InstanceSettings) -> None:
        self._settings = settings
        self._metrics = metrics = Metrics()
        self._why_not_ready: str | None = "waiting for a Plan"
        self._plan: Plan | None = None
        self._wants_internal_port = False
        self._internal_port_lock = asyncio.Lock()
        self._certificate = Certificate(*settings.tls_files) if settings.tls_files else None

        table = ConnectionTable(fit_file_limit(settings.limits.connections))
        metrics.connections.set_function(table.__len__)
        self._max_connections = table.capacity
        self._sinks = SinkClient(settings.sinks, table.capacity)
        throttle = LogThrottle()
        self._edge = Edge(settings.limits, metrics, throttle)
        shared = (
            Recorder("", metrics, throttle),
            settings.limits,
            table,
            ClientResolver(settings.trusted_proxies),
        )
        self._public = Listener(self._edge.public.handle, *shared, self._certificate)
        self._internal = Listener(self._edge.internal.handle, *shared)

    async def run(self, feed: Feed, stop: asyncio.Event) -> None:
        """Serve until `stop`. A background task that fails ends the process."""
        settings = self._settings
        async with admin_server(settings.admin, self._metrics.registry, lambda: self._why_not_ready):
            await self._public.open(settings.public)
            log.info(
                "listening",
                version=__version__,
                public=settings.public.url("https" if self._certificate else "http"),
                admin=settings.admin.url(),
                max_connections=self._max_connections,
            )
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._follow(feed), name="feed"),
                    group.create_task(self._retry_internal_port(), name="internal port"),
                ]
                if self._certificate:
                    reload = self._certificate.follow(self._metrics.certificate_stale.set)
                    tasks.append(group.create_task(reload, name="certificate"))
                await stop.wait()
                for task in tasks:
                    task.cancel()
            await self._drain()

    async def _follow(self, feed: Feed) -> None:
        async with aclosing(feed):
            async for update in feed:
                self._metrics.plan_stale.set(isinstance(update, Stale))
                if isinstance(update, Stale):
                    log.error(
                        "keeping the last Plan" if self._plan else "no Plan yet",
                        problems=update.problems[:20],
                    )
                elif update != self._plan:
                    await self._apply(update)

    async def _apply(self, plan: Plan) -> None:
        self._wants_internal_port = not all(source.public for source in plan.sources)
        try:
            await self._fit_internal_port()
        except ConfigError as error:
            if self._plan is None:
                raise
            # The Plan still applies: it may revoke a password, or take a source off the public port.
            log.error("the internal port is closed until it is free", problem=str(error))
        # Nothing below awaits, so a request sees either the old Plan or the new one.
        self._edge.apply(plan, self._sinks.sink)
        self._sinks.keep_only({source.sink for source in plan.sources})
        self._plan, self._why_not_ready = plan, None
        self._metrics.plan_loaded.set_to_current_time()
        log.info("Plan loaded", sources=len(plan.sources))

    async def _fit_internal_port(self) -> None:
        async with self._internal_port_lock:
            if self._wants_internal_port:
                await self._internal.open(self._settings.internal)
            else:
                self._internal.close()

    async def _retry_internal_port(self) -> None:
        while True:
            await asyncio.sleep(1)
            with suppress(ConfigError):
                await self._fit_internal_port()

    async def _drain(self) -> None:
        # Sinks close last: requests in flight still need them.
        self._why_not_ready = "draining"
        log.info("draining")
        seconds = self._settings.drain_seconds
        cut = sum(await asyncio.gather(self._public.drain(seconds), self._internal.drain(seconds)))
        self._edge.close()
        self._sinks.keep_only(())
        log.info("stopped", connections_cut=cut)
