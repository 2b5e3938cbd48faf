"""Serves the status page, and its figures as JSON. These routes change nothing."""

from collections.abc import Awaitable, Callable, Coroutine
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import msgspec
from sanic import Blueprint, HTTPResponse, Request
from sanic.response import raw

from gateway.admin.local import require_local

_HEADERS = {
    # Producers' text is only ever set as text. Even if that failed, nothing inline or foreign could run.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}


def status_routes(snapshot: Callable[[str], Awaitable[dict[str, Any]]]) -> Blueprint:
    routes = Blueprint("status")
    routes.on_request(require_local)

    for file in files("gateway.admin").joinpath("page").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/{file.name}"
            routes.add_route(_handler_for(file, media_type), path, name=file.name.replace(".", "_"))

    @routes.get("/status.json")
    async def status(request: Request) -> HTTPResponse:
        content = msgspec.json.encode(await snapshot(str(request.args.get("q", "")).strip().lower()))
        return raw(content, headers=dict(_HEADERS), content_type="application/json")

    return routes


def _handler_for(
    file: Traversable, media_type: str
) -> Callable[[Request], Coroutine[Any, Any, HTTPResponse]]:
    async def serve(_request: Request) -> HTTPResponse:
        return raw(file.read_bytes(), headers=dict(_HEADERS), content_type=f"{media_type}; charset=utf-8")

    return serve
