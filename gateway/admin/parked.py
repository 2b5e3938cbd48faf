"""The routes behind `gateway parked`. None takes a POST, which is all that a sink URL or a form can send."""

from collections.abc import Mapping
from typing import Any, Protocol

from sanic import Blueprint, HTTPResponse, Request
from sanic.response import json, text

from gateway.admin.local import require_local

_ACTIONS = {"GET": "list", "PUT": "replay", "DELETE": "drop"}


class ParkedEventActions(Protocol):
    """Lists, replays and drops the parked events of this instance's brokers."""

    def broker_names(self) -> list[str]: ...

    def trigger_names(self) -> dict[str, list[str]]: ...

    async def step(self, action: str, query: Mapping[str, str]) -> dict[str, Any]:
        """Handle one page. Raises KeyError or ValueError for a bad query, and OSError if the store fails."""


def parked_routes(actions: ParkedEventActions) -> Blueprint:
    routes = Blueprint("parked")
    routes.on_request(require_local)

    @routes.get("/brokers")
    async def brokers(_request: Request) -> HTTPResponse:
        return json(actions.broker_names())

    @routes.get("/triggers")
    async def triggers(_request: Request) -> HTTPResponse:
        return json(actions.trigger_names())

    async def parked(request: Request) -> HTTPResponse:
        # A blank value that was left out would widen the selection.
        query = dict(request.get_query_args(keep_blank_values=True))
        try:
            return json(
                await actions.step(
                    "drop backlog" if request.path == "/backlog" else _ACTIONS[request.method], query
                )
            )
        except OSError as error:
            return text(str(error), status=503)
        except (KeyError, ValueError):
            return text(
                "Name a running broker, leave no value empty, and give times as Unix seconds.", status=400
            )

    routes.add_route(parked, "/parked", methods=list(_ACTIONS))
    routes.add_route(parked, "/backlog", methods=["DELETE"], name="backlog")
    return routes
