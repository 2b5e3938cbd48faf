"""Damaged requests at the real process, and damaged answers at the sink client."""

import asyncio
import base64
import gzip
import json

import uvloop
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import Reason
from tests.edge.auth.test_tokens import KEY, base64url, signed, trusting
from tests.http.sinks.test_client import read_request, send, sink_at
from tests.rigs.issuer import running_issuer
from tests.support.producers import from_secret, guarded, user
from tests.support.wire import BATCH, BINARY, STRUCTURED, Wire, basic, batch_of, envelope, request

AWKWARD = [
    b"\r",
    b"\n",
    b"\\r\\nx: y",
    b"%0d%0a",
    b"\\u0000",
    b"\\ud800",
    b"\xff",
    b"\0",
    b'"',
    b"[",
    b"9" * 5000,
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
OURS = {"host", "user-agent", "content-type", "content-length"}


@st.composite
def damaged(draw, originals):
    text = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2) | st.sampled_from(AWKWARD))
    return bytes(text)


def header_value(data):
    return data.replace(b"\r\n", b"").decode(errors="surrogateescape")


def status_of(gateway, *parts, **named):
    with Wire(gateway.port) as wire:
        return wire.send(request("/", *parts, **named)).answer().status


def test_damaged_events_get_no_500_and_add_no_header_at_the_sink(serve, sink):
    schemas = [{"type": "lab.ping", "schema": {"properties": {"a": {"items": {"maximum": 5}}}}}]
    gateway = serve(guarded(sink.url, {"basicAuths": [user("u")]}, schemas=schemas, deduplication={}))
    bodies = [
        envelope(',"data":{"a":[1.5,"\\u00e9"]}', time="2031-02-03T04:05:06Z", n=5, traceparent="00-1"),
        envelope(data_base64="e30=", datacontenttype="application/json"),
        batch_of(1, 2),
    ]
    statuses = set()

    @given(damaged(bodies), st.sampled_from([STRUCTURED, BATCH]))
    def envelopes(body, headers):
        statuses.add(status_of(gateway, headers, body, login="u:p"))

    @given(damaged([gzip.compress(body, mtime=0) for body in bodies]))
    def compressed(body):
        statuses.add(status_of(gateway, STRUCTURED | {"content-encoding": "gzip"}, body, login="u:p"))

    @given(
        st.sampled_from([*BINARY, "ce-time", "ce-x", "content-type", "content-encoding"]),
        damaged([b"1.0", b"2031-02-03T04:05:06Z", b"application/json; charset=utf-8"]),
    )
    def headers(name, value):
        statuses.add(status_of(gateway, BINARY | {name: header_value(value)}, b"{}", login="u:p"))

    envelopes(), compressed(), headers()
    assert {202, 400} <= statuses <= {202, 400, 415, 422}
    assert {name for each in sink.received for name in each.headers if name[:3] != "ce-"} <= OURS


def test_damaged_credentials_get_no_500_and_no_way_in(serve, sink, started):
    issuer = started(running_issuer())
    credentials = {
        "basicAuths": [user("u")],
        "bearerTokens": [{"name": "t", "token": from_secret("t")}],
        "jwts": [trusting(issuer)],
        "signatures": [{"name": "s", "secret": from_secret("s")}],
    }
    secrets = {"t": "token", "s": base64.b64encode(KEY).decode()}
    gateway = serve(guarded(sink.url, credentials, secrets))
    head, claims, signature = issuer.token().split(".")
    statuses = set()

    @given(
        damaged(
            [basic("u:other")["authorization"].encode(), b"Bearer other", f"Bearer {head}.e30.AA".encode()]
        )
    )
    def headers(value):
        statuses.add(status_of(gateway, BINARY | {"authorization": header_value(value)}))

    @given(st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "iss", "aud", "exp", "nbf"]), JSON))
    def tokens(members):
        odd_head = base64url({"alg": "RS256", "kid": "first"} | members | {"x": 1})
        odd_claims = base64url(json.dumps(issuer.claims() | members | {"x": 1}).encode())
        for token in (f"{odd_head}.{claims}.{signature}", f"{head}.{odd_claims}.{signature}"):
            statuses.add(status_of(gateway, BINARY | {"authorization": f"Bearer {token}"}))

    @given(st.sampled_from(["id", "timestamp", "signature"]), damaged([b"1924992000", b"v1,AAAA v2,"]))
    def signatures(name, value):
        changed = signed(b"another body") | {f"webhook-{name}": header_value(value)}
        statuses.add(status_of(gateway, changed, envelope()))

    tokens(), signatures(), headers()
    assert {401} <= statuses <= {400, 401, 429, 503}
    assert sink.received == []


@given(
    damaged(
        [
            b"HTTP/1.1 202 OK\r\nContent-Length: 2\r\n\r\nok",
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 429 X\r\nRetry-After: 5\r\nContent-Length: 0\r\n\r\n",
            b"HTTP/1.1 429 X\r\nRetry-After: Mon, 03 Feb 2031 04:05:06 GMT\r\nConnection: close\r\n\r\n",
        ]
    )
)
def test_a_damaged_answer_is_a_status_or_a_reason(text):
    async def reply(reader, writer):
        await read_request(reader)
        writer.write(text)
        writer.close()

    async def outcome():
        async with await asyncio.start_server(reply, "127.0.0.1", 0) as server, asyncio.timeout(20):
            return await send(sink_at(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))

    result = uvloop.run(outcome())
    if isinstance(result, Reason):
        assert result in (Reason.SINK_FAILED, Reason.SINK_THROTTLED)
    else:
        assert b" %d" % result in text
