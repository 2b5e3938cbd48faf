"""oauth2-mock-server as the issuer of a producer's JWTs, with its keys found by discovery."""

import httpx
import pytest

from tests.support import peers
from tests.support.process import start_gateway
from tests.support.producers import bearer, guarded
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually

pytestmark = pytest.mark.second_tier


@pytest.fixture(scope="module")
def post_with_token(tmp_path_factory):
    """Gets a token with the client-credentials grant, and sends an event with it."""
    folder = tmp_path_factory.mktemp("oauth2")
    with (
        peers.serving("oauth2_issuer.cjs", folder) as issuer,
        RecordingSink() as sink,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        token_url = client.get(f"{issuer}/.well-known/openid-configuration").json()["token_endpoint"]
        rule = {"name": "shop", "issuer": issuer, "audience": "events", "claims": {"scope": "events.write"}}

        def post(**form):
            form = {"grant_type": "client_credentials", "aud": "events"} | form
            token = client.post(token_url, data=form, auth=("shop", "secret")).json()["access_token"]
            return gateway.post("/", bearer(token))

        with start_gateway(folder, guarded(sink.url, {"jwts": [rule]})) as gateway:
            # The response is 503 until the keys are fetched.
            eventually(lambda: post().status != 503)
            yield post


@pytest.mark.parametrize("scope", ["events.write", "events.read events.write"])
def test_a_token_with_the_scope_gets_in(post_with_token, scope):
    assert post_with_token(scope=scope).status == 202


@pytest.mark.parametrize("form", [{"scope": "events.read events.writer"}, {}], ids=["others", "none"])
def test_a_token_without_the_scope_is_refused(post_with_token, form):
    refused = post_with_token(**form)
    assert (refused.outcome, "claim 'scope'" in refused.detail) == ((401, "wrong_credentials"), True)


def test_a_token_for_another_audience_is_refused(post_with_token):
    refused = post_with_token(scope="events.write", aud="billing")
    assert (refused.status, "another audience" in refused.detail) == (401, True)
