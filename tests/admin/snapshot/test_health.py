import pytest

from gateway.admin.snapshot.health import Verdict, verdict_on
from gateway.telemetry.health import RECENT_SECONDS, Health

LATER = RECENT_SECONDS + 100


def after(history):
    """`history` has a letter for each second: x for a failure, and o for a success."""
    successes = []
    health = Health(successes.__len__)
    for second, letter in enumerate(history):
        if letter == "x":
            health.failed("refused", second)
        else:
            successes.append(second)
    return health


@pytest.mark.parametrize(
    ("history", "soon", "later"),
    [
        ("oo", Verdict.WORKING, Verdict.WORKING),
        ("oox", Verdict.FAILING, Verdict.UNCONFIRMED),
        ("xxo", Verdict.WORKING, Verdict.WORKING),
        ("xoxo", Verdict.ON_AND_OFF, Verdict.WORKING),
        ("xox", Verdict.ON_AND_OFF, Verdict.UNCONFIRMED),
        ("xoxxxxx", Verdict.FAILING, Verdict.UNCONFIRMED),
        ("xoxxxxxo", Verdict.WORKING, Verdict.WORKING),
    ],
)
def test_the_verdict_follows_the_evidence_and_its_age(history, soon, later):
    health = after(history)
    assert (verdict_on(health, len(history)), verdict_on(health, LATER)) == (soon, later)


def test_a_failure_does_not_grow_old_while_a_retry_waits():
    assert verdict_on(after("x"), LATER, will_try_again=True) is Verdict.FAILING
