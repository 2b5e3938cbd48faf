"""Runs the controller as a process, with its probes, and gives up the Lease when it stops."""

import asyncio

from gateway import __version__
from gateway.admin.server import admin_server
from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.reconciler import Reconciler
from gateway.control.controller.settings import ControllerSettings
from gateway.control.kube.api import connect
from gateway.http.server.bind import Bind
from gateway.telemetry.logs import log


class _Stop(Exception):
    """Ends a task group, with every task in it."""


async def run_controller(settings: ControllerSettings, admin: Bind, stop: asyncio.Event) -> None:
    metrics = ControllerMetrics()
    async with connect() as api:
        try:
            async with asyncio.TaskGroup() as tasks:
                reconciler = Reconciler(api, settings, metrics, tasks)
                async with admin_server(admin, metrics.registry, reconciler.why_not_ready):
                    log.info(
                        "watching",
                        version=__version__,
                        namespaces=list(settings.namespaces) or "all",
                        kinds=[kind.model.shown_kind() for kind in settings.kinds],
                    )
                    await stop.wait()
                raise _Stop
        except* _Stop:
            await reconciler.lease.release()
