"""When the controller requests tokens, and what it does with a failure."""

import asyncio
import time

import pytest

from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.token_issuer import TokenIssuer
from gateway.control.controller.token_keeper import TokenKeeper
from gateway.control.controller.token_ledger import TokenLedger
from gateway.control.kube.api import ApiError
from gateway.control.resolver.status import IDENTITY_CREATED, Problem, Unresolved
from gateway.control.resolver.tokens import SenderIdentity
from gateway.control.resources.model import ObjectKey
from gateway.plan.model import Endpoint, Plan, SinkLogin, SourcePlan

FAILED = Problem(IDENTITY_CREATED, "TokenNotIssued", "No.")


def sender(name, namespace="shop"):
    return SenderIdentity(
        ObjectKey("example.test", "Source", namespace, name), "example.test/v1", f"uid-{name}"
    )


def token(name, issued, life=1000):
    return SinkLogin(sender(name).login_name("a"), value="Bearer x", issued=issued, expires=issued + life)


def plan_with(*tokens):
    return Plan(
        b"", tuple(SourcePlan("s", (), None, Endpoint("http://a.test", login=each)) for each in tokens)
    )


def ledger_with(renew_after=500, **tokens):
    """A new leader's ledger, which has found these tokens in the Plan."""
    ledger = TokenLedger(renew_after)
    ledger.adopt(plan_with(*filter(None, tokens.values())))
    ledger.want({sender(name): ("a",) for name in tokens})
    return ledger


def due(ledger, now):
    return [each.key.name for each in ledger.due(now)]


def state_of(ledger, name, now):
    return ledger.states(now)[sender(name).login_name("a")]


def test_a_new_leader_requests_only_what_the_plan_lacks():
    assert due(ledger_with(old=token("old", 1000), new=None), 1400) == ["new"]


def test_a_round_renews_together_all_that_are_past_half_their_life():
    ledger = ledger_with(a=token("a", 1000), b=token("b", 1090), c=token("c", 1110))
    assert (due(ledger, 1599), due(ledger, 1601)) == ([], ["a", "b"])


def test_a_token_that_the_cluster_cut_short_is_renewed_by_its_own_life():
    assert due(ledger_with(renew_after=86_400, a=token("a", 1000)), 1601) == ["a"]


def test_a_failed_renewal_keeps_the_token_and_starts_no_round_for_the_others():
    ledger = ledger_with(a=token("a", 1000), b=token("b", 1110))
    ledger.record_failure(token("a", 0).name, FAILED, 1601, withdraw=False)
    assert due(ledger, 1650) == ["a"]
    assert [state_of(ledger, "a", now) for now in (1999, 2000)] == [
        (token("a", 1000), FAILED, has_expired) for has_expired in (False, True)
    ]


def test_the_pause_after_a_failure_doubles_up_to_a_limit():
    ledger, attempts = ledger_with(a=None), []
    for now in range(100):
        if due(ledger, now):
            attempts.append(now)
            ledger.record_failure(token("a", 0).name, FAILED, now, withdraw=False)
    assert attempts == [0, 1, 3, 7, 15, 31, 61, 91]


@pytest.mark.parametrize(("issued", "is_taken"), [(1000, False), (1700, True)])
def test_a_withdrawn_token_does_not_come_back_from_the_plan_but_a_later_one_does(issued, is_taken):
    ledger = ledger_with(a=token("a", 1000))
    ledger.record_failure(token("a", 0).name, FAILED, 1601, withdraw=True)
    ledger.adopt(plan_with(token("a", issued)))
    assert bool(state_of(ledger, "a", 1800).login) is is_taken


def test_a_token_that_is_no_longer_wanted_is_forgotten_even_if_it_arrives_late():
    ledger = ledger_with(a=token("a", 1000))
    ledger.want({})
    ledger.record_token(token("a", 1100))
    assert ledger.states(1200) == {}


async def test_a_namespace_that_hangs_and_a_sender_that_crashes_hold_up_nobody_else():
    async def issue(whose, audience):
        if whose.key.namespace == "slow":
            await asyncio.Event().wait()
        if whose.key.name == "crashes":
            raise KeyError("Bearer secret")
        return token(whose.key.name, time.time())

    changed = asyncio.Event()
    keeper = TokenKeeper(issue, TokenLedger(500), lambda: True, changed.set, ControllerMetrics())
    senders = [*(sender(f"s{n}", "slow") for n in range(100)), sender("crashes"), sender("good")]
    keeper.want(dict.fromkeys(senders, ("a",)))
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(keeper.run())
        await changed.wait()
        running.cancel()
    crashed, good = (keeper.tokens(None)[each.login_name("a")] for each in senders[-2:])
    assert (crashed.problem.reason, "secret" in crashed.problem.message) == ("InternalError", False)
    assert good.login


class ScriptedApi:
    """Answers as an API server would in a race, which a real one cannot be made to lose."""

    def __init__(self, *reviews):
        self.reviews = list(reviews)

    async def find(self, _path):
        return {"metadata": {"uid": "own", "ownerReferences": [{"uid": "uid-a", "controller": True}]}}

    async def write(self, _method, path, _body):
        if path.endswith("/token"):
            return {"status": {"token": "secret", "expirationTimestamp": "1970-01-01T01:00:00Z"}}
        if isinstance(review := self.reviews.pop(0), ApiError):
            raise review
        return {"status": review}


SOUND = {"authenticated": True, "user": {"uid": "own"}}


@pytest.mark.parametrize(
    ("reviews", "now", "words"),
    [
        ([SOUND | {"user": {"uid": "swapped-in"}}, {}], 0, "deleted or replaced"),
        ([{}, {}], 0, "deleted or replaced"),
        ([SOUND, ApiError(500, "cannot parse secret")], 0, "answered 500 to a TokenReview.$"),
        ([SOUND, {}], 3600, "Check the clocks"),
    ],
)
async def test_a_token_that_cannot_be_vouched_for_is_not_handed_out(reviews, now, words):
    with pytest.raises(Unresolved, match=words):
        await TokenIssuer(ScriptedApi(*reviews), 3600, lambda: now).issue(sender("a"), "audience")
