"""Responds to the OPTIONS request with which a CloudEvents webhook sender asks for permission to send."""

from gateway.http.server.messages import Request, Response
from gateway.http.server.problems import ALLOWED_METHODS
from gateway.plan.model import RateLimit


def validation_response(request: Request, limit: RateLimit | None) -> Response:
    """Grant permission in the response's headers. A callback URL that the request offers is never called."""
    origin = request.headers.get("webhook-request-origin", "")
    headers = {
        "Allow": ALLOWED_METHODS,
        "WebHook-Allowed-Origin": origin if origin and origin.isascii() else "*",
        "WebHook-Allowed-Rate": str(limit.per_second * 60) if limit else "*",
    }
    return Response(200, headers)
