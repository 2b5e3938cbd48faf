"""Azure's own publisher, which has its key in a header of its own and takes only a 200 for success."""

import json

import pytest

from tests.support import peers
from tests.support.producers import from_secret, guarded
from tests.support.webhooks import event_in

pytestmark = pytest.mark.second_tier


def test_the_publisher_works_with_a_token_header_and_a_success_status(serve, sink):
    credentials = {"bearerTokens": [{"name": "grid", "header": "aeg-sas-key", "token": from_secret("key")}]}
    fixed, keys = guarded(sink.url, credentials, {"key": "k3y=="}, name="a", path="/a", successStatus=200)
    usual, _ = guarded(f"{sink.url}/usual", credentials, name="b", path="/b")
    url = serve([fixed, usual, keys]).url
    attempts = [("/a", "k3y=="), ("/a", "wrong"), ("/b", "k3y==")]

    outcomes = peers.ask(
        "event_grid_producer.py", [{"url": url + path, "key": key} for path, key in attempts]
    )
    assert outcomes == ["sent", "raised on 401", "raised on 202"]
    (received,) = sink.at("/")
    event = event_in(received)
    assert (event.attributes["type"], json.loads(event.data)) == ("order.created", {"city": "Köln"})
    assert "k3y" not in repr(received)
