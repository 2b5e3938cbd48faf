"""Serves the status page, and its figures as JSON. These routes change nothing."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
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
_FILES = {
    "/": ("index.html", "text/html"),
    "/status.js": ("status.js", "text/javascript"),
    "/status.css": ("status.css", "text/css"),
}


def status_routes(snapshot: Callable[[str], Awaitable[dict[str, Any]]]) -> Blueprint:
    routes = Blueprint("status")
    routes.on_request(require_local)

    async def page(request: Request) -> HTTPResponse:
        name, media_type = _FILES.get(request.path, _FILES["/"])
        content = files("gateway.admin").joinpath("page", name).read_bytes()
        return raw(content, headers=dict(_HEADERS), content_type=f"{media_type}; charset=utf-8")

    for path, (name, _) in _FILES.items():
        routes.add_route(page, path, name=name.replace(".", "_"))

    @routes.get("/status.json")
    async def status(request: Request) -> HTTPResponse:
        content = msgspec.json.encode(await snapshot(str(request.args.get("q", "")).strip().lower()))
        return raw(content, headers=dict(_HEADERS), content_type="application/json")

    return routes
