"""When access tokens are fetched, on a clock that the test moves, and what an issuer's response means."""

import asyncio
import base64
from urllib.parse import parse_qs

import pytest

from gateway.errors import Reason
from gateway.http.sinks.authenticator import SinkAuthenticator
from gateway.http.sinks.errors import FetchFailed, NoResponse
from gateway.http.sinks.oauth2 import Grant, OAuth2Tokens, TokenRequests
from gateway.http.sinks.sink import SinkResponse
from gateway.plan.model import Endpoint, OAuth2Client, SinkLogin

CLIENT = OAuth2Client(Endpoint("https://id.test"), "shop 1", b"s&cret:%", (("scope", "a b"),))


class Issuer:
    """Grants t1, t2 and so on for 100 s each, while `is_open` is set."""

    def __init__(self, max_waiting=100):
        self.now, self.fetches, self.is_down = 0, 0, False
        self.is_open = asyncio.Event()
        self.is_open.set()
        self.tokens = OAuth2Tokens(self._fetch, "id.test", max_waiting, lambda: self.now, self._sleep)

    async def _sleep(self, seconds):
        self.now += seconds

    async def _fetch(self):
        self.fetches += 1
        await self.is_open.wait()
        if self.is_down:
            raise FetchFailed("it is down")
        return Grant(f"t{self.fetches}", 100)

    async def token_at(self, now):
        """The token at that time. A fetch in the background has ended when this returns."""
        self.now = now
        grant = await self.tokens.current()
        await asyncio.sleep(0)
        return grant.token


def response(status, body=b""):
    return SinkResponse({}, bytearray(body), status, is_whole=True)


async def test_waiting_requests_share_one_fetch_even_if_the_first_gives_up():
    issuer = Issuer()
    issuer.is_open.clear()
    first, *others = (asyncio.create_task(issuer.token_at(0)) for _ in range(50))
    await asyncio.sleep(0)
    first.cancel()
    issuer.is_open.set()
    assert (set(await asyncio.gather(*others)), issuer.fetches) == ({"t1"}, 1)


async def test_a_half_used_token_is_renewed_while_it_still_serves():
    issuer = Issuer()
    assert [await issuer.token_at(now) for now in (0, 49, 50, 51, 99)] == ["t1", "t1", "t1", "t2", "t2"]


async def test_a_token_outlasts_an_outage_until_it_nearly_expires():
    issuer = Issuer()
    await issuer.token_at(0)
    issuer.is_down = True
    assert [await issuer.token_at(now) for now in (60, 89)] == ["t1", "t1"]
    with pytest.raises(NoResponse, match=r"no token from id\.test: it is down"):
        await issuer.token_at(90)


async def test_an_issuer_that_is_down_is_asked_once_a_second():
    issuer = Issuer()
    issuer.is_down = True
    for now in (0, 0.1, 0.9):
        with pytest.raises(NoResponse):
            await issuer.token_at(now)
    issuer.is_down = False
    assert await issuer.token_at(1) == "t2"


async def test_only_so_many_requests_wait_for_a_stalled_issuer():
    issuer = Issuer(max_waiting=1)
    issuer.is_open.clear()
    waiting = asyncio.create_task(issuer.token_at(0))
    await asyncio.sleep(0)
    with pytest.raises(NoResponse) as raised:
        await issuer.token_at(0)
    issuer.is_open.set()
    assert (raised.value.reason, await waiting) == (Reason.OVERLOADED, "t1")


async def test_closing_ends_a_renewal_that_nobody_waits_for():
    issuer = Issuer()
    await issuer.token_at(0)
    issuer.is_open.clear()
    await issuer.token_at(50)
    (renewal,) = asyncio.all_tasks() - {asyncio.current_task()}
    issuer.tokens.close()
    await asyncio.wait([renewal], timeout=60)
    assert renewal.cancelled()


async def sent_with(login, accepted):
    """The status of one exchange with a sink that takes only these tokens, and the tokens that it got."""
    seen = []

    async def post(headers, _body):
        seen.append(token := headers["authorization"].removeprefix("Bearer "))
        await asyncio.sleep(0)
        return response(202 if token in accepted else 401)

    return (await login.exchange({}, b"", post)).status, seen


async def test_requests_that_get_401_together_share_one_renewal():
    issuer = Issuer()
    login = SinkAuthenticator(SinkLogin("partner"), issuer.tokens)
    results = await asyncio.gather(*(sent_with(login, {"t2"}) for _ in range(20)))
    assert (results, issuer.fetches) == ([(202, ["t1", "t2"])] * 20, 2)


async def test_a_sink_that_refuses_every_token_costs_one_fetch_a_second():
    issuer = Issuer()
    login = SinkAuthenticator(SinkLogin("partner"), issuer.tokens)
    results = [await sent_with(login, ()) for _ in range(3)]
    assert results == [(401, ["t1", "t2"]), (401, ["t2", "t3"]), (401, ["t3", "t4"])]
    assert issuer.now == 2


async def test_one_401_while_the_issuer_is_down_does_not_cost_the_others_their_token():
    issuer = Issuer()
    login = SinkAuthenticator(SinkLogin("partner"), issuer.tokens)
    await issuer.token_at(0)
    issuer.is_down = True
    with pytest.raises(NoResponse, match="it is down"):
        await sent_with(login, ())
    assert await sent_with(login, {"t1"}) == (202, ["t1"])


async def test_an_expired_token_from_the_plan_is_not_sent():
    login = SinkLogin("source", value="Bearer t1", expires=100)
    assert await sent_with(SinkAuthenticator(login, None, clock=lambda: 99), {"t1"}) == (202, ["t1"])
    with pytest.raises(NoResponse, match="has expired"):
        await sent_with(SinkAuthenticator(login, None, clock=lambda: 100), {"t1"})


def requests_to(answer):
    """A client's TokenRequests, and the list of what it has asked: the Basic credentials and the form."""
    asked = []

    async def post_form(_endpoint, headers, form):
        basic = base64.b64decode(headers.get("authorization", "").removeprefix("Basic "))
        asked.append((basic, parse_qs(form.decode())))
        return answer(basic)

    return TokenRequests(CLIENT, post_form), asked


async def test_the_id_and_the_secret_are_form_encoded_inside_basic_credentials():
    requests, asked = requests_to(lambda _basic: response(200, b'{"access_token": "t", "expires_in": 60}'))
    assert await requests.fetch() == Grant("t", 60)
    assert asked == [(b"shop+1:s%26cret%3A%25", {"grant_type": ["client_credentials"], "scope": ["a b"]})]


async def test_an_issuer_that_wants_them_in_the_form_is_asked_that_way_from_then_on():
    requests, asked = requests_to(
        lambda basic: response(401) if basic else response(200, b'{"access_token": "t"}')
    )
    await requests.fetch(), await requests.fetch()
    assert [form.get("client_secret") for _, form in asked] == [None, ["s&cret:%"], ["s&cret:%"]]


@pytest.mark.parametrize(
    ("written", "seconds"), [(b'"59"', 59), (b'""', 3600), (b"null", 3600), (b"0", 3600), (b"86400", 3600)]
)
async def test_a_lifetime_as_issuers_write_it(written, seconds):
    requests, _ = requests_to(
        lambda _basic: response(200, b'{"access_token": "t", "expires_in": %b}' % written)
    )
    assert (await requests.fetch()).seconds == seconds


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            response(400, b'{"error": "invalid_scope", "error_description": "s&cret"}'),
            "it answered 400 invalid_scope",
        ),
        (response(401, b'{"error": "s&cret is wrong"}'), "it answered 401"),
        (response(302), "it answered 302"),
        (response(200, b"<html>"), "its response is no JSON object with an access_token in ASCII"),
        (
            response(200, b'{"access_token": "a\\r\\nx: y"}'),
            "its response is no JSON object with an access_token in ASCII",
        ),
    ],
)
async def test_a_failure_is_told_without_the_issuers_own_text(answer, message):
    with pytest.raises(FetchFailed) as raised:
        await requests_to(lambda _basic: answer)[0].fetch()
    assert str(raised.value) == message
