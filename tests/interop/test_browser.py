"""CORS, as Chromium enforces it."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.rigs.manifests import source
from tests.support.producers import from_secret
from tests.support.webhooks import keys, webhook_source
from tests.support.wire import BINARY, basic

SEND = """async ([url, method, headers]) => {
  try {
    const response = await fetch(url, {method, headers, body: "{}"});
    const reason = response.ok ? null : (await response.json()).reason;
    return [response.status, reason, response.headers.has("retry-after")];
  } catch {
    return "blocked";
  }
}"""


class _EmptyPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def site_port():
    with ThreadingHTTPServer(("127.0.0.1", 0), _EmptyPage) as site:
        Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site.server_port
        site.shutdown()


def test_only_a_page_of_the_allowed_origin_can_send_and_read_refusals(serve, sink, site_port, page):
    origin = f"http://127.0.0.1:{site_port}"
    token = {"name": "page", "header": "X-Api-Key", "token": from_secret("token"), "quota": "1/year"}
    gateway = serve(
        [
            *source("events", sink.url, {"u": "p"}, path="/events", corsAllowOrigin=f"{origin}/"),
            *source("closed", sink.url, path="/closed"),
            *source("elsewhere", sink.url, path="/elsewhere", corsAllowOrigin="https://shop.example"),
            webhook_source(
                "hook", sink.url, eventType="t", corsAllowOrigin="*", credentials={"bearerTokens": [token]}
            ),
            keys(token="t0ken"),
        ]
    )
    page.goto(origin)

    def send(path, headers, method="POST"):
        return page.evaluate(SEND, [gateway.url + path, method, headers])

    assert send("/events", BINARY | basic("u:p"), "PUT") == [202, None, False]
    assert send("/events", BINARY | basic("u:wrong")) == [401, "wrong_credentials", False]
    assert send("/hook", {"X-Api-Key": "t0ken"}, "PATCH") == [204, None, False]
    assert send("/hook", {"X-Api-Key": "t0ken"}) == [429, "quota_exceeded", True]
    assert [send("/closed", BINARY), send("/elsewhere", BINARY)] == ["blocked", "blocked"]
    assert [each.headers["ce-type"] for each in sink.received] == ["lab.ping", "t"]
