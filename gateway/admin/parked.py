"""The routes behind `gateway parked`.

Replay is a PUT and drop is a DELETE, so neither a sink URL nor an HTML form can be used to cause them.
"""

from sanic import Blueprint, HTTPResponse, Request
from sanic.response import json, text

from gateway.admin.local import require_local
from gateway.broker.parked import ParkedEvents
from gateway.stores.errors import StoreError

_ACTIONS = {"GET": "list", "PUT": "replay", "DELETE": "drop"}


def parked_routes(events: ParkedEvents) -> Blueprint:
    routes = Blueprint("parked")
    routes.on_request(require_local)

    @routes.get("/brokers")
    async def brokers(_request: Request) -> HTTPResponse:
        return json(events.broker_names())

    @routes.get("/triggers")
    async def triggers(_request: Request) -> HTTPResponse:
        return json(events.trigger_names())

    async def parked(request: Request) -> HTTPResponse:
        # A blank value that was left out would widen the selection.
        query = dict(request.get_query_args(keep_blank_values=True))
        action = "drop backlog" if request.path == "/backlog" else _ACTIONS[request.method]
        try:
            return json(await events.step(action, query))
        except StoreError as error:
            return text(str(error), status=503)
        except (KeyError, ValueError):
            return text(
                "Name a running broker, leave no value empty, and give times as Unix seconds.", status=400
            )

    routes.add_route(parked, "/parked", methods=list(_ACTIONS))
    routes.add_route(parked, "/backlog", methods=["DELETE"], name="backlog")
    return routes
