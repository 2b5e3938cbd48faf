"""oauth2-mock-server as the issuer of the tokens that a sink wants."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest

from tests.rigs.manifests import broker, source, trigger
from tests.rigs.programs import free_port
from tests.support import needs, peers
from tests.support.targets import oauth2, target, to
from tests.support.waiting import eventually
from tests.support.webhooks import keys


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    needs.program("node")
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


def test_an_expired_token_is_replaced_before_the_next_event(serve, sink, issuer):
    gateway = serve(sending_to(sink, f"{issuer}/token", parameters={"aud": "partner", "lifetime": "1"}))
    assert gateway.post().status == 202
    first = claims_in(sink.only, issuer)
    # The issuer rounds its times down to the second.
    eventually(lambda: time.time() > first["exp"] + 1)
    assert gateway.post().status == 202
    assert claims_in(sink.received[1], issuer)["exp"] > first["exp"]


@pytest.mark.parametrize(("refusals", "status"), [(1, 202), (2, 502)])
def test_a_401_renews_the_token_once(serve, sink, issuer, refusals, status):
    gateway = serve(sending_to(sink, f"{issuer}/token", parameters={"aud": "partner"}))
    sink.answer = lambda _received: 401 if len(sink.received) <= refusals else 202
    assert gateway.post().status == status
    first, second = (claims_in(each, issuer)["serial"] for each in sink.received)
    assert second == first + 1


@pytest.mark.second_tier
def test_while_the_issuer_is_down_nothing_is_sent_and_a_trigger_keeps_its_event(
    serve, sink, started, tmp_path
):
    port = free_port()
    gateway = serve(sending_to(sink, f"http://127.0.0.1:{port}/token"))
    assert (gateway.post().outcome, gateway.post_inside("/default/b").status) == (
        (503, "credential_unavailable"),
        202,
    )
    assert (sink.received, "no token from" in gateway.logged("request refused")[0]["cause"]) == ([], True)

    started(peers.serving("oauth2_issuer.cjs", tmp_path, port))
    sink.wait_for(1)
    assert sink.only.headers["authorization"].startswith("Bearer ey")


@pytest.fixture
def hanging(started):
    """An issuer that takes connections and never responds."""
    issuer = started(socket.create_server(("127.0.0.1", 0)))
    issuer.settimeout(60)
    return issuer


def test_an_issuer_that_hangs_ends_in_503(serve, sink, hanging):
    gateway = serve(sending_to(sink, f"http://127.0.0.1:{hanging.getsockname()[1]}"), "--sink-timeout=2s")
    assert (gateway.post().outcome, sink.received) == ((503, "credential_unavailable"), [])
    assert "did not answer in time" in gateway.logged("request refused")[0]["cause"]


def test_an_issuer_that_hangs_holds_up_no_other_source(serve, sink, hanging):
    gateway = serve(sending_to(sink, f"http://127.0.0.1:{hanging.getsockname()[1]}"))
    with ThreadPoolExecutor(1) as producer:
        stuck = producer.submit(gateway.post)
        with hanging.accept()[0]:
            assert (gateway.post("/other").status, stuck.done()) == (202, False)
        assert stuck.result().status == 503


@pytest.mark.parametrize("path", ["/token", "/nowhere"], ids=["the sink refuses", "the issuer refuses"])
def test_neither_the_clients_secret_nor_a_token_is_shown(serve, sink, issuer, path):
    gateway = serve(sending_to(sink, issuer + path), "--log-level=debug")
    sink.answer = lambda got: (400, {}, repr(got.headers).encode())
    refusal = gateway.post()
    gateway.post_inside("/default/b")
    eventually(lambda: gateway.logged("delivery failed") or gateway.logged("delivery put off"))
    shown = repr(
        [refusal.body, gateway.status(), gateway.samples(), gateway.parked_events(), gateway.log.read_text()]
    )
    tokens = [each.headers["authorization"].rpartition(".")[2] for each in sink.received]
    assert (refusal.status >= 400, [each for each in ("s3cret", *tokens) if each in shown]) == (True, [])


def test_a_token_url_in_a_denied_network_is_never_dialled(serve, sink, started):
    denied = started(socket.create_server(("127.0.0.2", 0)))
    token_url = f"http://127.0.0.2:{denied.getsockname()[1]}"
    gateway = serve(sending_to(sink, token_url), "--deny-sink-network", "127.0.0.2/32")
    assert (gateway.post().status, sink.received) == (503, [])
    assert "denied network" in gateway.logged("request refused")[0]["cause"]
    denied.setblocking(False)
    with pytest.raises(BlockingIOError):
        denied.accept()
