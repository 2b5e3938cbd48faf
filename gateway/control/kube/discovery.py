"""Asks the API server which collection holds a kind, since its plural cannot be guessed."""

import asyncio
from time import monotonic
from typing import NamedTuple

from gateway.control.kube.api import Api, ApiError, Collection, Json


class InstalledKind(NamedTuple):
    name: str
    collection: Collection


class Discovery:
    """Looks kinds up in the API server. Concurrent callers share a request, which is briefly cached."""

    FRESH_SECONDS = 2

    def __init__(self, api: Api) -> None:
        self._api = api
        # Keyed only by what the server lists, so names that users make up cannot grow it.
        self._pages: dict[str, tuple[float, asyncio.Task[Json | ApiError]]] = {}

    async def find(self, group: str, kind_or_plural: str) -> InstalledKind | None:
        """Find a namespaced kind, in the most preferred version that has it. Raises ApiError."""
        for api_version in await self._versions(group):
            page = await self._page(f"/apis/{api_version}" if group else "/api/v1")
            for resource in page.get("resources", ()):
                is_collection = resource["namespaced"] and "/" not in resource["name"]
                if is_collection and kind_or_plural in (resource["kind"], resource["name"]):
                    return InstalledKind(resource["kind"], Collection(api_version, resource["name"]))
        return None

    async def _versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        groups = (await self._page("/apis"))["groups"]
        return [version["groupVersion"] for g in groups if g["name"] == group for version in g["versions"]]

    async def _page(self, path: str) -> Json:
        asked, task = self._pages.get(path, (0, None))
        if task is None or (task.done() and monotonic() - asked > self.FRESH_SECONDS):
            task = asyncio.create_task(self._fetch(path), name=f"discover {path}")
            self._pages[path] = monotonic(), task
        page = await asyncio.shield(task)
        if isinstance(page, ApiError):
            raise ApiError(page.status, str(page))
        return page

    async def _fetch(self, path: str) -> Json | ApiError:
        try:
            return await self._api.find(path) or {}
        except ApiError as error:
            return error
