"""What a sink learns about the producer."""

from tests.rigs.manifests import source
from tests.support.producers import guarded, user
from tests.support.wire import BATCH, BINARY, STRUCTURED, envelope

CLAIMS = {
    "binary": (BINARY | {"ce-authid": "admin", "ce-authclaims": "e30="}, b""),
    "structured": (STRUCTURED, envelope(authId="admin")),
    "batch": (BATCH, b"[" + envelope(authtype="system") + b"]"),
}


def identity_at(sink):
    return {name: value for name, value in sink.received[-1].headers.items() if name.startswith("ce-auth")}


def serve_with(serve, sink, **spec):
    return serve(guarded(sink.url, {"basicAuths": [user("shop")]}, **spec))


def test_by_default_the_verified_identity_replaces_a_claimed_one(serve, sink):
    gateway = serve_with(serve, sink)
    for mode, (headers, body) in CLAIMS.items():
        assert gateway.post("/", headers, body, login="shop:p").status == 202
        assert identity_at(sink) == {"ce-authtype": "user", "ce-authid": "shop"}, mode


def test_by_default_an_event_that_claims_no_identity_gets_none(serve, sink):
    assert serve_with(serve, sink).post(login="shop:p").status == 202
    assert identity_at(sink) == {}


def test_an_open_source_passes_no_claimed_identity(serve, sink):
    assert serve(source("s", sink.url)).post("/", *CLAIMS["binary"]).status == 202
    assert identity_at(sink) == {"ce-authtype": "unauthenticated"}


def test_only_an_explicit_false_passes_a_claim_on(serve, sink):
    gateway = serve_with(serve, sink, stampIdentity=False)
    assert gateway.post("/", *CLAIMS["binary"], login="shop:p").status == 202
    assert identity_at(sink) == {"ce-authid": "admin", "ce-authclaims": "e30="}
