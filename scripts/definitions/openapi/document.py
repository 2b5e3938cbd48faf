"""The whole OpenAPI document: its introduction, its one path, and the components."""

from gateway import __version__
from gateway.events import media_types
from gateway.http.server.limits import Limits
from gateway.values.quantities import KIB, MIB
from gateway.webhooks.providers.table import PROVIDERS
from scripts.definitions.openapi.events import event_body, event_headers, event_schemas
from scripts.definitions.openapi.parts import TEXT, Node, component, request_header
from scripts.definitions.openapi.responses import (
    event_responses,
    problem_schema,
    response_components,
    validation_responses,
)
from scripts.definitions.openapi.security import security_schemes

_LIMITS = Limits()
_LARGE_SENDERS = " or ".join(each.title for each in PROVIDERS.values() if each.sends_large_bodies)
_INTRODUCTION = f"""\
How a producer sends events to a source. The operator gives each producer a URL and credentials. Use the
URL's scheme, host and port as the server, and the rest as `path`.

Each source chooses which of the security schemes it takes, and one without `credentials` takes any request.
A source may also name a header of its own for a token or a signature.

| Limit | Default | Flag | Status |
|---|---|---|---|
| A body, after inflating | {_LIMITS.body_bytes // MIB} MiB; {_LIMITS.large_body_bytes // MIB} MiB from \
{_LARGE_SENDERS} and to a broker | `--max-body` | 413 |
| Events in a batch | {_LIMITS.batch_events} | `--max-batch` | 413 |
| The request line and headers | {_LIMITS.header_bytes // KIB} KiB | `--max-headers` | 431 |
| The time for the headers | {_LIMITS.header_seconds:g} s | `--header-timeout` | 408 |
| The time for the body | {_LIMITS.body_seconds:g} s | `--body-timeout` | 408 |
"""
_MODES = f"""\
| Source | Mode | Request |
|---|---|---|
| CloudEventsSource | Binary | The attributes in `ce-` headers, extensions too, and the data as the body |
| CloudEventsSource | Structured | One event as `{media_types.STRUCTURED}` |
| CloudEventsSource | Batch | An array of events as `{media_types.BATCH}` |
| WebhookSource | Plain webhook | Any body, which becomes the data of one event, or with `split` of several |

A CloudEventsSource refuses binary mode in a signed request, since the signature does not cover the headers.
A WebhookSource without a provider also makes events of other methods than POST and PUT.
"""


def openapi_document() -> Node:
    schemes = security_schemes()
    path = {
        "name": "path",
        "in": "path",
        "required": True,
        "description": "The source's path, without its first slash. Further slashes may be sent as %2F.",
        "schema": TEXT,
        "example": "orders",
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "cloudevents-gateway", "version": __version__, "description": _INTRODUCTION},
        "security": [*({name: []} for name in schemes), {}],
        "paths": {
            "/{path}": {
                "parameters": [path],
                "post": _sending("send", "Send an event, a batch or a webhook", _MODES),
                "put": _sending("sendWithPut", "Send with PUT", "The same as POST."),
                "options": _validation(),
            }
        },
        "components": {
            "securitySchemes": schemes,
            "parameters": event_headers(),
            "requestBodies": {"Events": event_body()},
            **response_components(),
            "schemas": event_schemas() | {"Problem": problem_schema()},
        },
    }


def _sending(name: str, summary: str, description: str) -> Node:
    return {
        "operationId": name,
        "summary": summary,
        "description": description,
        "parameters": [component("parameters", header) for header in event_headers()],
        "requestBody": component("requestBodies", "Events"),
        "responses": event_responses(),
    }


def _validation() -> Node:
    return {
        "operationId": "askToSend",
        "summary": "Ask for permission to send",
        "description": "The CloudEvents webhook validation request. A callback URL in it is never called.",
        "security": [],
        "parameters": [request_header("WebHook-Request-Origin", "The DNS name of the sender.")],
        "responses": validation_responses(),
    }
