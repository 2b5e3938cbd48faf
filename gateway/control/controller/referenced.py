"""Fetches the Secrets and ConfigMaps that resources refer to, and reads no other's content."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from time import monotonic

from gateway.control.kube.api import Api, ApiError, Collection, Json
from gateway.control.kube.informer import Denial, Informer, Name
from gateway.control.resources.faults import validated
from gateway.control.resources.model import Object

_FETCHES_AT_ONCE = 8


class ReferencedObjects:
    """Watches the versions of all objects of one kind, and fetches an object only when it is named."""

    def __init__(
        self,
        api: Api,
        collection: Collection,
        model: type[Object],
        namespaces: Sequence[str | None],
        changed: Callable[[], None],
    ) -> None:
        self.informers = [
            Informer(api, collection, each, _version, changed, metadata_only=True) for each in namespaces
        ]
        self.failures: dict[str, Denial] = {}
        """The namespaces in which the last `fetch` failed."""
        self._api = api
        self._collection = collection
        self._model = model
        self._held: dict[Name, tuple[str, Object | None]] = {}

    async def fetch(self, names: Iterable[Name]) -> list[Object]:
        """Fetch the named objects and return those that exist. Cached objects no longer named are dropped."""
        wanted = set(names)
        versions = {
            name: informer.objects[name]
            for informer in self.informers
            if informer.current
            for name in wanted & informer.objects.keys()
        }
        self._held = {name: held for name, held in self._held.items() if held[0] == versions.get(name)}
        errors: dict[str, ApiError] = {}
        missing = [name for name in versions if name not in self._held]
        for start in range(0, len(missing), _FETCHES_AT_ONCE):
            some = missing[start : start + _FETCHES_AT_ONCE]
            await asyncio.gather(*(self._fetch_one(name, versions[name], errors) for name in some))
        self.failures = {namespace: self.failures.get(namespace) or Denial() for namespace in errors}
        for namespace, error in errors.items():
            self.failures[namespace].record(error, monotonic())
        return [found for _, found in self._held.values() if found]

    async def _fetch_one(self, name: Name, version: str, errors: dict[str, ApiError]) -> None:
        namespace = name[0]
        if namespace in errors:
            return
        try:
            found = await self._api.find(self._collection.path(*name))
        except ApiError as error:
            errors[namespace] = error
        else:
            self._held[name] = version, validated(self._model, found) if found else None


def _version(found: Json) -> str:
    return str(found["metadata"]["resourceVersion"])
