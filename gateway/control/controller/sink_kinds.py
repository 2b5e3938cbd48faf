"""Finds the objects that a `ref` names. Each kind in use is watched, however late it is installed."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from gateway.control.kube.api import Api, ApiError, Json
from gateway.control.kube.discovery import Discovery
from gateway.control.kube.informer import Informer
from gateway.control.resolver.catalog import Unread
from gateway.control.resources.destination import Addressable
from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.model import ObjectKey

GroupKind = tuple[str, str]

_NOT_LISTED_YET = Unread("The sink's kind has not been listed yet.", is_transient=True, is_first_listing=True)
_FIRST_LISTING_POLLS = 20
_POLL_SECONDS = 0.025


class _SinkKind:
    """One kind of sink. It has an informer for each watched namespace once discovery has found it."""

    def __init__(self, group: str, name: str) -> None:
        self.group = group
        self.name = name
        self.informers: dict[str | None, Informer[Addressable]] = {}
        self.undiscovered = _NOT_LISTED_YET

    def find(self, key: ObjectKey) -> Addressable | Unread | None:
        """Return the object, or why it is not known. None means that it does not exist."""
        if not self.informers:
            return self.undiscovered
        informer = self.informers.get(key.namespace) or self.informers.get(None)
        if informer is None:
            return None
        if informer.error and informer.error.status == 403:
            fix = "Ask the operator to add it to the chart's rbac.sinkRules."
            message = f"The controller may not list and watch {self.name}. {fix}"
            return Unread(message, is_transient=not informer.is_denied)
        if informer.error:
            return self.failing()
        return informer.objects.get((key.namespace, key.name)) if informer.synced else _NOT_LISTED_YET

    def failing(self) -> Unread:
        message = (
            f"The API server does not list {self.name} now. A source keeps its last sink, and others wait."
        )
        return Unread(message, is_transient=True)


class SinkKinds:
    """Watches a kind for as long as some resource has a sink of that kind."""

    def __init__(
        self,
        api: Api,
        namespaces: Sequence[str | None],
        changed: Callable[[], None],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._api = api
        self._discovery = Discovery(api)
        self._namespaces = namespaces
        self._changed = changed
        self._tasks = tasks
        self._kinds: dict[GroupKind, _SinkKind] = {}
        self._watches: dict[GroupKind, asyncio.Task[None]] = {}

    async def look_up(self, keys: Iterable[ObjectKey]) -> tuple[list[Addressable], dict[ObjectKey, Unread]]:
        """Return the sinks that exist, and the reason for each that is not known."""
        wanted = {key: (key.group, key.kind) for key in keys}
        for kind in self._kinds.keys() - wanted.values():
            del self._kinds[kind]
            self._watches.pop(kind).cancel()
        new = set(wanted.values()) - self._kinds.keys()
        for kind in new:
            self._kinds[kind] = _SinkKind(*kind)
            self._watches[kind] = self._tasks.create_task(
                self._watch(self._kinds[kind]), name=f"watch {kind}"
            )

        # Wait a moment for the first list, so that a restart does not pause every trigger and resume it.
        for _ in range(_FIRST_LISTING_POLLS):
            if all(
                self._kinds[kind].find(key) is not _NOT_LISTED_YET
                for key, kind in wanted.items()
                if kind in new
            ):
                break
            await asyncio.sleep(_POLL_SECONDS)
        found = {key: self._kinds[kind].find(key) for key, kind in wanted.items()}
        return (
            [each for each in found.values() if isinstance(each, Addressable)],
            {key: each for key, each in found.items() if isinstance(each, Unread)},
        )

    async def _watch(self, kind: _SinkKind) -> None:
        while True:
            before = kind.undiscovered
            try:
                installed = await self._discovery.find(kind.group, kind.name)
            except ApiError:
                kind.undiscovered = kind.failing()
            else:
                if installed and installed.name == kind.name:
                    kind.informers = {
                        namespace: Informer(
                            self._api, installed.collection, namespace, _keep_address, self._changed
                        )
                        for namespace in self._namespaces
                    }
                    await _until_uninstalled(kind.informers.values())
                    # The version that was watched is gone, and another may have taken its place.
                    kind.informers = {}
                    kind.undiscovered = _NOT_LISTED_YET
                else:
                    name = f"{kind.name}.{kind.group}".rstrip(".")[:300]
                    message = f"The cluster has no namespaced kind {name}. Install it, or correct the ref."
                    kind.undiscovered = Unread(message, is_transient=False)
            if kind.undiscovered != before:
                self._changed()
            await asyncio.sleep(Discovery.FRESH_SECONDS)


async def _until_uninstalled(informers: Iterable[Informer[Addressable]]) -> None:
    """Run the informers until any gets 404 for the kind. An informer that gets 403 would never see that."""
    async with asyncio.TaskGroup() as group:
        watches = [group.create_task(informer.run(until_uninstalled=True)) for informer in informers]
        await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
        for watch in watches:
            watch.cancel()


def _keep_address(found: Json) -> Addressable:
    try:
        return validated(Addressable, found)
    except InvalidManifest:
        return validated(Addressable, {**found, "status": None})
