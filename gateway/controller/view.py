"""The part of a cluster that matters to `resolve`."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gateway.controller.named import NamedObjects
from gateway.controller.served import Served, collection_of, keep_served
from gateway.controller.sink_kinds import SinkKinds
from gateway.kube.api import SECRETS, Api
from gateway.kube.mirror import Mirror
from gateway.resources.catalog import Catalog
from gateway.resources.model import ObjectKey, ServedObject
from gateway.resources.secret import Secret
from gateway.resources.source import CloudEventsSource


class ClusterView:
    def __init__(
        self, api: Api, namespaces: Sequence[str], changed: Callable[[], None], tasks: asyncio.TaskGroup
    ) -> None:
        scopes: Sequence[str | None] = namespaces or [None]
        self._served = [
            Mirror(api, collection_of(model), scope, partial(keep_served, model), changed)
            for model in (CloudEventsSource,)
            for scope in scopes
        ]
        self._secrets = NamedObjects(api, SECRETS, Secret, scopes, changed)
        self._sink_kinds = SinkKinds(api, scopes, changed, tasks)
        self.mirrors: list[Mirror[Any]] = [*self._served, *self._secrets.mirrors]

    async def snapshot(self) -> tuple[Catalog, dict[ObjectKey, Served]]:
        """Raises ApiError."""
        # Sorted, because creation times are in whole seconds, and every replica must break a tie alike.
        served = {
            found.resource.key: found
            for mirror in self._served
            for _, found in sorted(mirror.objects.items())
        }
        resources = [found.resource for found in served.values()]
        valid = [resource for resource in resources if isinstance(resource, ServedObject)]
        secrets = await self._secrets.fetch(
            (resource.metadata.namespace, name) for resource in valid for name in resource.secret_names()
        )
        sinks, unread = self._sink_kinds.look_up(
            destination.ref.key(resource.metadata.namespace)
            for resource in valid
            for destination in resource.destinations()
            if destination.ref
        )
        return Catalog([*secrets, *resources], unread, sinks), served
