"""Keeps a collection current in memory, by list and watch."""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from time import monotonic
from typing import Any, Generic, TypeVar

from gateway.control.kube.api import Api, ApiError, Collection, Json
from gateway.telemetry.logs import log

T = TypeVar("T")
Name = tuple[str, str]
"""Namespace and name."""

# An API server that is starting denies everyone for a moment, until it has loaded its roles.
_SECONDS_UNTIL_DELIBERATE = 10.0

_LONGEST_PAUSE_SECONDS = 4
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


class Denial:
    """Tracks the results of a repeated request, to tell a deliberate 403 from a temporary one."""

    def __init__(self) -> None:
        self.is_deliberate = False
        """Whether every attempt for the last ten seconds has got 403."""
        self._since: float | None = None

    def record(self, error: ApiError | None, now: float) -> None:
        if error is None or error.status != 403:
            self._since = None
        elif self._since is None:
            self._since = now
        self.is_deliberate = self._since is not None and now - self._since >= _SECONDS_UNTIL_DELIBERATE


class Informer(Generic[T]):
    """Lists a collection, then watches it, and starts again after any failure.

    `keep` turns each object into what is stored of it, so that the rest is never held. `changed` is called
    whenever the objects or the informer's own state change.

    `check` raises ApiError while the objects cannot be trusted. It runs after each list and before each
    watch. That is often enough to notice a changed CRD, because the change ends the kind's watches.
    """

    # The server ends each watch after this time. A watch that outlasts the grace has gone silent.
    WATCH_SECONDS = 25
    GRACE_SECONDS = 5.0

    PAGE_SIZE = 500

    def __init__(
        self,
        api: Api,
        collection: Collection,
        namespace: str | None,
        keep: Callable[[Json], T],
        changed: Callable[[], None],
        *,
        name: str | None = None,
        metadata_only: bool = False,
        may_be_absent: bool = False,
        check: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.namespace = namespace
        self.objects: dict[Name, T] = {}
        self.synced = False
        self.error: ApiError | None = None
        self._denial = Denial()
        self._api = api
        self._collection = collection
        self._path = collection.path(namespace)
        self._keep = keep
        self._may_be_absent = may_be_absent
        self._check = check
        self._changed = changed
        self._query = {"fieldSelector": f"metadata.name={name}"} if name else {}
        self._accept = _METADATA if metadata_only else "application/json"

    @property
    def is_denied(self) -> bool:
        return self._denial.is_deliberate

    @property
    def current(self) -> bool:
        """Whether `objects` is known to be up to date."""
        return self.synced and self.error is None

    async def run(self, until_uninstalled: bool = False) -> None:
        """List and watch for ever, or with `until_uninstalled` until the collection gives 404."""
        pause = 0.1
        while True:
            try:
                version = await self._list()
                while True:
                    version = await self._watch(version)
                    pause = 0.1
            except ApiError as error:
                if error.status == 404 and until_uninstalled:
                    return
                if error.status == 404 and self._may_be_absent:
                    self._replace({})
                # 410 says only that the version is too old to resume from, and a new list fixes that.
                elif error.status != 410:
                    self._set_error(error)
            except Exception as error:
                # One object that cannot be handled must not end the watches of other namespaces.
                self._set_error(ApiError(0, f"a bug in the gateway: {type(error).__name__}"))
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _list(self) -> str:
        """Replace all objects, and return the resource version to watch from."""
        objects: dict[Name, T] = {}
        query = {**self._query, "limit": str(self.PAGE_SIZE)}
        while True:
            page = await self._api.get(self._path, query, self._accept.format("List"))
            # Items of the built-in kinds come without their type.
            kind = {"apiVersion": self._collection.api_version, "kind": page["kind"].removesuffix("List")}
            objects |= {_name_of(item): self._keep(kind | item) for item in page["items"] or ()}
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                break
        if self._check:
            await self._check()
        self._replace(objects)
        return str(page["metadata"]["resourceVersion"])

    def _replace(self, objects: dict[Name, T]) -> None:
        if objects or self.objects or not self.synced:
            self._changed()
        self.objects, self.synced = objects, True
        self._set_error(None)

    async def _watch(self, version: str) -> str:
        """Apply changes until the server ends the watch, and return the version to resume from."""
        if self._check:
            await self._check()
        query = self._query | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(self.WATCH_SECONDS),
        }
        seconds = self.WATCH_SECONDS + self.GRACE_SECONDS
        async with aclosing(self._api.watch(self._path, query, self._accept.format(""), seconds)) as events:
            async for event in events:
                found = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(found.get("code", 0), found.get("message", "the watch failed"))
                version = found["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    self.objects.pop(_name_of(found), None)
                elif event["type"] != "BOOKMARK":
                    self.objects[_name_of(found)] = self._keep(found)
                if event["type"] != "BOOKMARK":
                    self._changed()
        # A server that is shutting down ends watches at once.
        await asyncio.sleep(0.05)
        return version

    def _set_error(self, error: ApiError | None) -> None:
        before, self.error = self.error, error
        if (before and before.status) != (error and error.status):
            if error:
                log.warning("watch failed", path=self._path, problem=str(error))
            else:
                log.info("watch resumed", path=self._path)
            self._changed()

        was_denied = self.is_denied
        self._denial.record(error, monotonic())
        if self.is_denied != was_denied:
            self._changed()


def _name_of(found: Json) -> Name:
    return found["metadata"].get("namespace", ""), found["metadata"]["name"]


async def changes(changed: asyncio.Event, *watches: Coroutine[Any, Any, None]) -> AsyncGenerator[None, None]:
    """Run the watches, and yield each time that the event has been set."""
    # A task group cannot span a yield, so the failure of a watch is passed on by hand.
    tasks = [asyncio.create_task(watch) for watch in watches]
    for task in tasks:
        task.add_done_callback(lambda _: changed.set())
    try:
        while await changed.wait():
            changed.clear()
            for task in tasks:
                if task.done():
                    task.result()
            yield
    finally:
        for task in tasks:
            task.cancel()
