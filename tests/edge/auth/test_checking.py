"""The work behind a login: how much of it is done, and its bounds."""

import asyncio
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from passlib.hash import apr_md5_crypt, bcrypt

from gateway.bounds.bounded_dict import BoundedDict
from gateway.edge.auth import passwords
from gateway.edge.auth.hashing import HashPool
from gateway.edge.auth.logins import Guesses, LoginChecks, parse_basic
from gateway.edge.auth.users import Login, Users
from gateway.errors import Reason, Refusal
from tests.support.wire import basic

CHEAP_BCRYPT = bcrypt.using(rounds=4)


def users_with(*pairs):
    logins = [
        Login(name, passwords.verifier_for(stored.encode(), b"k", f"n/s/{name}")) for name, stored in pairs
    ]
    return Users("n/s", logins, b"k")


async def outcome(logins, users, login):
    try:
        await logins.check_password(users, basic(login)["authorization"][6:], "192.0.2.1")
    except Refusal as refusal:
        return refusal.reason
    return "in"


@pytest.fixture
def hashed(monkeypatch):
    """The cost of each slow hash that runs."""
    costs, real = [], passwords.matches_hash

    def counting(password, verifier):
        assert threading.current_thread() is not threading.main_thread()
        costs.append(passwords.cost_of(verifier))
        return real(password, verifier)

    monkeypatch.setattr(passwords, "matches_hash", counting)
    return costs


async def test_every_failure_does_the_same_work_whoever_the_user_is(hashed):
    users = users_with(
        ("clear", "p"),
        ("two", CHEAP_BCRYPT.hash("p")),
        ("two", CHEAP_BCRYPT.hash("q")),
        ("old", apr_md5_crypt.hash("p")),
    )
    logins, work = LoginChecks(), []
    for name in ("clear", "two", "old", "nobody"):
        assert await outcome(logins, users, f"{name}:wrong") is Reason.WRONG_CREDENTIALS
        work.append(Counter(hashed))
        hashed.clear()
    assert work == [work[0]] * 4
    assert work[0].total() == 3


async def test_a_credential_is_hashed_once_for_concurrent_and_later_requests(hashed):
    users, logins = users_with(("u", CHEAP_BCRYPT.hash("p"))), LoginChecks()
    for _ in range(2):
        outcomes = await asyncio.gather(*(outcome(logins, users, login) for login in ["u:p", "u:old"] * 100))
        assert outcomes == ["in", Reason.WRONG_CREDENTIALS] * 100
    assert len(hashed) == 2


async def test_concurrent_guesses_do_not_get_past_the_limit_which_ends_after_a_minute(hashed):
    now = 0
    users, logins = users_with(("u", CHEAP_BCRYPT.hash("p"))), LoginChecks(lambda: now)
    outcomes = await asyncio.gather(*(outcome(logins, users, f"u:{number}") for number in range(100)))
    assert Counter(outcomes) == {Reason.WRONG_CREDENTIALS: 20, Reason.LOGIN_THROTTLED: 80}
    assert len(hashed) == 20
    now = 59
    assert await outcome(logins, users, "u:p") is Reason.LOGIN_THROTTLED
    now = 61
    assert await outcome(logins, users, "u:p") == "in"


async def test_made_up_names_do_not_reset_the_count_of_a_real_one():
    users, logins = users_with(("u", "p")), LoginChecks(lambda: 0)
    for login in [f"u:{number}" for number in range(20)] + [f"name{number}:x" for number in range(6000)]:
        await outcome(logins, users, login)
    assert await outcome(logins, users, "u:p") is Reason.LOGIN_THROTTLED


async def test_a_flood_on_one_source_leaves_room_and_turns_for_others():
    pool, release, order = HashPool(), threading.Event(), []
    pool.queue.divide_among(2)

    def submit(name, source, client):
        def check():
            release.wait(30)
            order.append(name)

        return asyncio.create_task(pool.check(name.encode(), check, source, client))

    flood = [submit(f"flood{number}", "a", "attacker") for number in range(300)]
    others = [submit("same source", "a", "producer"), submit("other source", "b", "attacker")]
    await asyncio.sleep(0)
    assert pool.queue.used == (64 + 48) * 3 // 4 + len(others)
    release.set()
    results = await asyncio.gather(*flood, return_exceptions=True)
    assert await asyncio.gather(*others) == [None, None]
    assert {result.reason for result in results if result} == {Reason.OVERLOADED}
    assert {"same source", "other source"} <= set(order[:4])
    assert pool.queue.used == 0


def test_a_password_that_would_multiply_the_cost_of_a_hash_is_not_hashed():
    lengths = {length: apr_md5_crypt.hash("x" * length) for length in (256, 257)}
    assert [passwords.matches_hash(b"x" * length, hashed) for length, hashed in lengths.items()] == [
        True,
        False,
    ]


def test_the_tables_are_bounded():
    table = BoundedDict(2)
    for key in "abac":
        table.put(key, None)
    assert list(table) == ["a", "c"]

    guesses = Guesses(capacity=1)
    assert [guesses.count(b"one", bytes([number]), 0) for number in range(21)][-1] == 60
    guesses.count(b"two", b"x", 0)
    assert guesses.count(b"one", b"x", 0) == 0


@given(st.text(st.characters(exclude_characters=":", codec="utf-8")), st.text())
def test_any_name_and_password_can_be_sent(name, password):
    assert parse_basic(basic(f"{name}:{password}")["authorization"][6:]) == (name.encode(), password.encode())
