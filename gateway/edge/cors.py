"""CORS: the headers that let a web page from another origin send to a source and read the response."""

from gateway.http.server.messages import Request, Response

# Chromium caches a preflight for two hours at most.
_CACHE_SECONDS = 7200


def header_lines(origin: str) -> str:
    """Return the lines for each response of a source, so that a page can read refusals too."""
    return (
        f"Access-Control-Allow-Origin: {origin}\r\n"
        "Access-Control-Expose-Headers: Retry-After, RateLimit, RateLimit-Policy, X-Request-Id\r\n"
    )


def is_preflight(request: Request) -> bool:
    return request.method == "OPTIONS" and "access-control-request-method" in request.headers


def preflight_response(request: Request) -> Response:
    """Allow whatever method and headers the page asks for. The request that follows is checked as any other.

    `*` would not do, since it does not cover Authorization.
    """
    asked = {
        "Access-Control-Allow-Methods": request.headers["access-control-request-method"],
        "Access-Control-Allow-Headers": request.headers.get("access-control-request-headers", ""),
    }
    allowed = {name: value for name, value in asked.items() if value and value.isascii()}
    return Response(204, {**allowed, "Access-Control-Max-Age": str(_CACHE_SECONDS)})
