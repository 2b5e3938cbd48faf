from contextlib import ExitStack

from tests.rigs.manifests import source
from tests.support.wire import BINARY, Wire


def test_the_admin_port_takes_no_events(serve, sink):
    gateway = serve(source("s", sink.url))
    assert gateway.admin("/", headers=BINARY, method="POST").status == 405
    assert [gateway.admin(target).status for target in ("http://x", "foo")] == [400, 400]


def test_a_scrape_that_declares_an_empty_body_logs_no_error(serve, sink):
    gateway = serve(source("s", sink.url))
    with Wire(gateway.admin_port) as wire:
        # The second response shows that the server is done with the first request.
        assert [wire.post("/metrics", {"content-length": 0}, method="GET").status for _ in "12"] == [200, 200]
    assert '"level": "error"' not in gateway.log.read_text()


def test_the_admin_port_outlasts_held_connections(serve, sink):
    gateway = serve(source("s", sink.url))
    gateway.port = gateway.admin_port
    with ExitStack() as stack:
        held = [stack.enter_context(gateway.connect()) for _ in range(100)]
        assert gateway.admin("/healthz").status == 200
        assert held[0].is_closed_by_peer()
