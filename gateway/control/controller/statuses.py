"""Writes statuses and Kubernetes Events, in tasks of their own so that they never delay a Plan."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from gateway.control.controller.conditions import readiness, render
from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.watched import WatchedResource
from gateway.control.kube.api import Api, ApiError, Collection, Json
from gateway.control.resolver.status import Status
from gateway.control.resources.model import ObjectKey
from gateway.telemetry.logs import LogThrottle, log

_EVENTS = Collection("v1", "events")
_WRITERS = 4
_PAUSE_AFTER_FAILURE_SECONDS = 1


class StatusWriter:
    """A queue of statuses to write. `want` replaces its content, and the workers of `run` empty it."""

    def __init__(
        self,
        api: Api,
        may_write: Callable[[], bool],
        try_again: Callable[[], None],
        metrics: ControllerMetrics,
    ) -> None:
        self._api = api
        self._may_write = may_write
        self._try_again = try_again
        self._metrics = metrics
        self._throttle = LogThrottle()
        self._waiting: dict[ObjectKey, tuple[WatchedResource, Status, Json]] = {}
        self._has_work = asyncio.Event()
        # The version that each write started from, and what it wrote. If the cache still has that version, it
        # has not seen the write, or the write changed nothing because the object's CRD drops some keys.
        self._written_over: dict[str, tuple[str, Status]] = {}

    def want(self, statuses: Iterable[tuple[WatchedResource, Status]]) -> None:
        """Queue each status that differs from the one that its object has."""
        now = _now()
        waiting, written_over = {}, {}
        for watched, status in statuses:
            if self._written_over.get(watched.uid) == (watched.version, status):
                written_over[watched.uid] = watched.version, status
            elif (wanted := render(status, watched.generation, watched.status, now)) != watched.status:
                waiting[status.key] = watched, status, wanted
        # Waiting statuses keep their place, so that a write that always fails cannot starve the rest.
        self._waiting = {key: waiting[key] for key in self._waiting if key in waiting} | waiting
        self._written_over = written_over
        self._has_work.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as writers:
            for _ in range(_WRITERS):
                writers.create_task(self._work())

    async def _work(self) -> None:
        while await self._has_work.wait():
            if not (self._waiting and self._may_write()):
                self._has_work.clear()
                continue
            key = next(iter(self._waiting))
            watched, status, wanted = self._waiting.pop(key)
            self._written_over[watched.uid] = watched.version, status
            try:
                await self._write(key, watched, wanted)
            except ApiError as error:
                # 404 and 409 mean that the object has changed, which the watch is about to tell.
                if error.status not in (404, 409):
                    self._metrics.write_failures.labels("status").inc()
                    if self._throttle.allows(error.status):
                        log.warning("cannot write a status", resource=str(key), problem=str(error))
                    await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
                    self._written_over.pop(watched.uid, None)
                    self._try_again()

    async def _write(self, key: ObjectKey, watched: WatchedResource, wanted: Json) -> None:
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": watched.version},
            {"op": "add", "path": "/status", "value": wanted},
        ]
        path = watched.collection.path(key.namespace, f"{key.name}/status")
        await self._api.write("PATCH", path, patch, "application/json-patch+json")
        self._metrics.writes.labels("status").inc()
        # Every new broker is Unknown for a moment, which is no news.
        if readiness(wanted) != readiness(watched.status) and readiness(wanted)[0] != "Unknown":
            # An Event is a courtesy: a namespace that is being deleted, or is over its quota, takes none.
            with contextlib.suppress(ApiError):
                await self._api.write("POST", _EVENTS.path(key.namespace), _event(key, watched, wanted))
                self._metrics.writes.labels("event").inc()


def _event(key: ObjectKey, watched: WatchedResource, status: Json) -> Json:
    ready, reason, message = readiness(status)
    now = _now()
    about = {"kind": key.kind, "namespace": key.namespace, "name": key.name, "uid": watched.uid}
    return {
        "metadata": {"generateName": f"{key.name[:40].rstrip('.-')}-"},
        "involvedObject": {"apiVersion": watched.collection.api_version, **about},
        "type": "Normal" if ready == "True" else "Warning",
        "reason": reason or "Ready",
        "message": message or f"The {key.kind} is Ready.",
        "source": {"component": "cloudevents-gateway"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
