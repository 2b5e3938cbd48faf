import asyncio

from hypothesis import given
from hypothesis import strategies as st

from gateway.bounds.budget import Account, Budget, Claim


def accounts(count, capacity=400):
    budget = Budget(capacity)
    budget.divide_among(count)
    return budget, [Account(budget) for _ in range(count)]


def test_accounts_that_take_all_they_can_leave_another_its_share():
    _, (*greedy, last) = accounts(10)
    for account in greedy:
        while account.try_to_take(1):
            pass
    assert [account.used - 20 for account in greedy] == [75, 37, 19, 9, 5, 2, 1, 1, 0]
    assert (last.try_to_take(20), last.try_to_take(1)) == (True, False)


def test_an_account_that_is_in_debt_for_other_items_gets_no_large_one():
    _, (hung, *_) = accounts(40)
    assert [Claim(hung).try_to_grow(50) for _ in range(2)] == [True, False]


def test_large_items_get_their_memory_in_order_of_arrival():
    budget, (first, second, third) = accounts(3)
    woken = []
    assert first.take_or_queue(300, lambda: woken.append("first"))
    assert not second.take_or_queue(300, lambda: woken.append("second"))
    assert not third.take_or_queue(300, lambda: woken.append("third"))
    first.give_back(300)
    assert woken == ["second"]
    assert not first.take_or_queue(300, lambda: woken.append("first"))
    assert second.take_or_queue(300, print)
    assert list(budget.queue) == [third, first]


def test_small_loans_pass_a_large_one_that_waits_and_the_next_is_woken_when_it_fits():
    _, (stalled, large, first, second, third) = accounts(5, capacity=1600)
    woken = []
    assert stalled.take_or_queue(1000, print)
    assert not large.take_or_queue(1000, print)
    granted = [each.take_or_queue(500, lambda: woken.append("small")) for each in (first, second, third)]
    assert granted == [True, True, False]
    first.give_back(500)
    assert (woken, third.take_or_queue(500, print)) == (["small"], True)


def test_loans_that_passed_do_not_keep_a_large_one_waiting():
    _, (ending, large, small, *_) = accounts(80, capacity=1600)
    assert ending.take_or_queue(900, print)
    assert (large.take_or_queue(900, print), small.take_or_queue(800, print)) == (False, True)
    ending.give_back(900)
    assert large.take_or_queue(900, print)


def test_an_account_has_one_large_item_at_a_time():
    budget, (stalled, *_) = accounts(40)
    assert [stalled.take_or_queue(110, print) for _ in range(2)] == [True, False]
    assert not budget.queue


async def test_claims_that_together_fill_the_budget_still_all_finish():
    (budget, owners), peak = accounts(20, capacity=100), []

    async def work(account):
        with Claim(account) as claim:
            for _ in range(8):
                await claim.grow(10)
                peak.append(budget.used)
                await asyncio.sleep(0)

    await asyncio.wait_for(asyncio.gather(*(work(each) for _ in range(8) for each in owners)), 60)
    assert (100 < max(peak) <= 180, budget.used, budget.lent) == (True, 0, 0)


async def test_a_wait_that_is_given_up_holds_up_no_later_claim():
    budget, owners = accounts(4, capacity=10)
    holder, cancelled, released, later = map(Claim, owners)
    await holder.grow(20)
    waits = [asyncio.create_task(claim.grow(15)) for claim in (cancelled, released, later)]
    await asyncio.sleep(0)
    waits[0].cancel()
    waits[1].cancel()
    released.release()
    holder.release()
    await asyncio.wait_for(waits[2], 60)
    assert budget.used == 15


def test_one_accounts_stalled_claims_leave_room_for_anothers_large_one():
    budget, (stalled, healthy, *_) = accounts(24, capacity=48)
    claims = [Claim(stalled) for _ in range(64)]
    granted = [claim.try_to_grow(1) for claim in claims for _ in range(10)]
    assert (sum(granted), Claim(healthy).try_to_grow(10)) == (10, True)
    for claim in claims:
        claim.release()
    assert (stalled.used, budget.used) == (0, 10)


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 40)), max_size=200))
def test_a_share_is_always_there_and_the_total_stays_within_the_capacity_and_one_item(steps):
    budget, owners = accounts(4, capacity=200)
    claims = [Claim(each) for each in owners * 3]
    for index, size in steps:
        claim = claims[index]
        fits_the_share = claim.account.used + size <= budget.share
        if not size:
            claim.release()
        else:
            assert claim.try_to_grow(size) or not fits_the_share
        assert budget.used == sum(each.size for each in claims)
        assert budget.used <= 200 + max(each.size for each in claims)
    for claim in claims:
        claim.release()
    assert (budget.used, budget.lent, budget.overdrawn) == (0, 0, None)
