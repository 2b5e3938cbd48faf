import re
import socket
import struct
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.bounds.token_bucket import TokenBucket
from tests.rigs.manifests import broker, reference_to, source
from tests.support import wire
from tests.support.process import start_gateway
from tests.support.producers import guarded, user
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BATCH, batch_of

rates = st.integers(1, 10_000)
bursts = st.integers(1, 50)


@given(rates, bursts, st.lists(st.floats(0, 0.05), max_size=200))
def test_no_stretch_of_time_admits_more_than_its_rate_and_the_burst(rate, burst, pauses):
    bucket, now, admitted = TokenBucket(rate, burst, 0), 0, []
    for pause in pauses:
        now += pause
        if bucket.take(now) == 0:
            admitted.append(now)
    for first, start in enumerate(admitted):
        assert all(
            count <= rate * (end - start) + burst + 1e-6 for count, end in enumerate(admitted[first:], 1)
        )


@given(rates, bursts, st.integers(0, 5000))
def test_the_wait_is_exactly_long_enough(rate, burst, debt):
    bucket = TokenBucket(rate, burst, 0)
    bucket.charge(burst + debt, 0)
    wait = bucket.take(0)
    assert wait == pytest.approx((debt + 1) / rate)
    assert bucket.take(wait * 0.999) > 0
    assert bucket.take(wait * 1.001) == 0


@pytest.mark.parametrize(("rate", "burst"), [(1000, 1000), (50, 5), (7, 100)])
def test_three_times_the_limit_for_ten_seconds_admits_rate_by_time_and_the_burst(rate, burst):
    bucket = TokenBucket(rate, burst, 0)
    admitted = sum(bucket.take(tick / (3 * rate)) == 0 for tick in range(30 * rate + 1))
    assert admitted == pytest.approx(rate * 10 + burst, abs=1)


def test_a_smaller_burst_applies_at_once():
    bucket = TokenBucket(1, 100, 0)
    bucket.resize(1, 2, 0)
    assert [bucket.take(0) == 0 for _ in range(3)] == [True, True, False]


def test_a_larger_burst_hands_out_nothing():
    bucket = TokenBucket(1, 2, 0)
    bucket.resize(1, 100, 0)
    assert [bucket.take(0) == 0 for _ in range(3)] == [True, True, False]


LIMIT = {"requestsPerSecond": 1, "burst": 2}


def test_only_logins_spend_tokens(serve, sink):
    gateway = serve(source("s", sink.url, {"u": "p"}, rateLimiter=LIMIT))
    assert {gateway.post(login="u:wrong").status for _ in range(10)} == {401}
    assert gateway.post(method="OPTIONS").headers["webhook-allowed-rate"] == "60"
    assert [gateway.post(login="u:p").status for _ in range(2)] == [202, 202]


def test_a_batch_pays_for_each_event(serve, sink):
    gateway = serve(source("s", sink.url, rateLimiter=LIMIT))
    assert gateway.post("/", BATCH, batch_of(*range(300))).status == 202
    refused = gateway.post()
    assert refused.outcome == (429, "rate_limited")
    assert 200 < int(refused.headers["retry-after"]) <= 299
    assert len(sink.received) == 300


def debt_of(gateway, *args, **kwargs):
    """The seconds that the next request is told to wait. At one event a second, those are tokens."""
    return int(gateway.post(*args, **kwargs).headers.get("retry-after", 0))


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """A gateway with a source for each test, since a debt lasts. Its sink refuses the id `bad`."""
    with RecordingSink() as sink:
        sink.answer = lambda received: 400 if received.id == "bad" else 202
        own_limit = {"basicAuths": [user("u", rateLimiter=LIMIT | {"burst": 1000}), user("other")]}
        full = broker("full", "Memory", {"cloudevents-gateway/max-events": "1"})
        resources = [
            *source("first", sink.url, path="/first", rateLimiter=LIMIT),
            *source("later", sink.url, path="/later", rateLimiter=LIMIT),
            *source("gone", sink.url, path="/gone", rateLimiter=LIMIT),
            *guarded(sink.url, own_limit, path="/both", rateLimiter=LIMIT),
            *source("full", {"ref": reference_to(full[0])}, path="/full", rateLimiter=LIMIT),
            *full,
        ]
        with start_gateway(tmp_path_factory.mktemp("limited"), resources, "--sink-timeout=600") as gateway:
            gateway.sink = sink
            yield gateway


def test_a_batch_whose_first_event_is_refused_pays_for_that_one(limited):
    assert limited.post("/first", BATCH, batch_of("bad", *range(4999))).problem["index"] == 0
    assert limited.post("/first").status == 202


def test_a_batch_that_stops_pays_for_the_events_that_were_sent(limited):
    assert limited.post("/later", BATCH, batch_of(*range(300), "bad", *range(4000))).problem["index"] == 300
    assert 200 < debt_of(limited, "/later") <= 300


def test_a_batch_that_a_broker_refuses_pays_for_one_event(limited):
    assert limited.post("/full", BATCH, batch_of(*range(5000))).status == 413
    assert limited.post("/full").status == 202


def test_each_bucket_gets_back_only_what_it_was_charged(limited):
    batch = batch_of(*range(300), "bad", *range(4000))
    refused = limited.post("/both", BATCH, batch, login="u:p")
    assert 699 <= int(re.search("r=([0-9]+)", refused.headers["ratelimit"])[1]) < 800
    assert 200 < debt_of(limited, "/both", login="other:p") <= 300


def test_a_batch_holds_its_tokens_until_a_hang_up_and_then_pays_for_what_was_sent(limited, request):
    sink, arrived, may_answer = limited.sink, threading.Event(), threading.Event()
    request.addfinalizer(may_answer.set)
    usual = sink.answer

    def answer(received):
        if received.id == "slow":
            arrived.set()
            may_answer.wait(600)
        return usual(received)

    sink.answer = answer
    with limited.connect() as producer:
        producer.send(wire.request("/gone", BATCH, batch_of(*range(300), "slow", *range(4000))))
        assert arrived.wait(60)
        assert debt_of(limited, "/gone") > 4000
        producer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: debt_of(limited, "/gone") < 1000)
    assert 200 < debt_of(limited, "/gone") <= 300


def test_a_reload_does_not_refill_the_bucket(serve, sink):
    gateway = serve(source("s", sink.url, {"u": "p"}, rateLimiter=LIMIT))
    assert gateway.post("/", BATCH, batch_of(*range(300)), login="u:p").status == 202
    gateway.reload(source("s", sink.url, {"u": "new"}, rateLimiter=LIMIT | {"retryAfter": "unixNanos"}))
    refused = gateway.post(login="u:new")
    assert refused.status == 429
    assert 200 < int(refused.headers["retry-after"]) / 1e9 - time.time() <= 299


def test_a_rate_of_zero_is_no_limit(serve, sink):
    with serve(source("s", sink.url, rateLimiter={"requestsPerSecond": 0})).connect() as producer:
        assert {producer.post().status for _ in range(50)} == {202}
