"""oauth2-mock-server as the issuer of the tokens that a sink wants."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest

from tests.rigs.manifests import broker, source, trigger
from tests.rigs.programs import free_port
from tests.support import peers
from tests.support.targets import oauth2, target, to
from tests.support.waiting import eventually
from tests.support.webhooks import keys


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with peers.serving("oauth2_issuer.cjs", tmp_path_factory.mktemp("issuer")) as url:
        yield url


def sending_to(sink, token_url, **options):
    """A source at / and a trigger of the broker b, which both send to the sink with OAuth2."""
    partner = target("partner", sink.url, oauth2(token_url, **options))
    senders = [*source("s", to(partner)), *broker("b"), trigger("t", "b", to(partner))]
    return [partner, *senders, *source("other", f"{sink.url}/other", path="/other"), keys(client="s3cret")]


def claims_in(received, issuer):
    """The claims of a request's token, with its signature and audience verified. It may have expired."""
    key = jwt.PyJWK(httpx.get(f"{issuer}/jwks", trust_env=False, timeout=60).json()["keys"][0])
    token = received.headers["authorization"].removeprefix("Bearer ")
    return jwt.decode(token, key, audience="partner", options={"verify_exp": False})


def test_concurrent_events_share_one_token_with_the_scopes_and_audience(serve, sink, issuer):
    gateway = serve(sending_to(sink, f"{issuer}/token", scopes=["a", "b"], parameters={"aud": "partner"}))
    with ThreadPoolExecutor(16) as producers:
        assert set(producers.map(lambda _: gateway.post().status, range(16))) == {202}
    assert gateway.post_inside("/default/b").status == 202
    sink.wait_for(17)
    assert len({each.headers["authorization"] for each in sink.received}) == 1
    assert claims_in(sink.received[0], issuer)["scope"] == "a b"


def test_a_token_is_replaced_when_it_expires(serve, sink, issuer):
    gateway = serve(sending_to(sink, f"{issuer}/token", parameters={"aud": "partner", "lifetime": "1"}))

    def has_a_second_token():
        assert gateway.post().status == 202
        return sink.received[-1].headers["authorization"] != sink.received[0].headers["authorization"]

    eventually(has_a_second_token)
    first, second = (claims_in(sink.received[index], issuer) for index in (0, -1))
    assert (first["exp"] - first["iat"], second["serial"] > first["serial"]) == (1, True)


@pytest.mark.parametrize(("refusals", "status"), [(1, 202), (2, 502)])
def test_a_401_renews_the_token_once(serve, sink, issuer, refusals, status):
    gateway = serve(sending_to(sink, f"{issuer}/token", parameters={"aud": "partner"}))
    sink.answer = lambda _received: 401 if len(sink.received) <= refusals else 202
    assert gateway.post().status == status
    first, second = (claims_in(each, issuer)["serial"] for each in sink.received)
    assert second == first + 1


def test_while_the_issuer_is_down_nothing_is_sent_and_a_trigger_keeps_its_event(
    serve, sink, started, tmp_path
):
    port = free_port()
    gateway = serve(sending_to(sink, f"http://127.0.0.1:{port}/token"))
    assert (gateway.post().outcome, gateway.post_inside("/default/b").status) == (
        (503, "sink_unreachable"),
        202,
    )
    assert (sink.received, "no token from" in gateway.logged("request refused")[0]["cause"]) == ([], True)

    started(peers.serving("oauth2_issuer.cjs", tmp_path, port))
    sink.wait_for(1)
    assert sink.only.headers["authorization"].startswith("Bearer ey")


def test_an_issuer_that_hangs_ends_in_503_and_holds_up_no_other_source(serve, sink, started):
    hanging = started(socket.create_server(("127.0.0.1", 0)))
    hanging.settimeout(60)
    gateway = serve(sending_to(sink, f"http://127.0.0.1:{hanging.getsockname()[1]}"), "--sink-timeout=2s")
    with ThreadPoolExecutor(1) as producer:
        stuck = producer.submit(gateway.post)
        started(hanging.accept()[0])
        assert eventually(lambda: gateway.post("/other").status == 202)
        assert stuck.result().outcome == (503, "sink_unreachable")
    assert sink.at("/") == []
    assert any("did not answer in time" in line["cause"] for line in gateway.logged("request refused"))


def test_a_token_url_in_a_denied_network_is_never_dialled(serve, sink, started):
    denied = started(socket.create_server(("127.0.0.2", 0)))
    token_url = f"http://127.0.0.2:{denied.getsockname()[1]}"
    gateway = serve(sending_to(sink, token_url), "--deny-sink-network", "127.0.0.2/32")
    assert (gateway.post().status, sink.received) == (503, [])
    assert "denied network" in gateway.logged("request refused")[0]["cause"]
    denied.setblocking(False)
    with pytest.raises(BlockingIOError):
        denied.accept()
