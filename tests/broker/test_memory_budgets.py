import asyncio

from gateway.broker.memory.byte_budget import ByteBudget
from gateway.broker.memory.fair_budget import Account, FairBudget
from gateway.broker.memory.reply_room import ReplyRoom


def accounts(count, capacity=400):
    budget = FairBudget(capacity, smallest_share=1)
    budget.divide_among(count)
    return budget, [Account(budget) for _ in range(count)]


def test_accounts_that_take_all_they_can_leave_another_its_share():
    _, (*greedy, last) = accounts(10)
    for account in greedy:
        while account.try_to_take(1):
            pass
    assert sum(account.used for account in greedy) == 9 * 20 + 100
    assert (last.try_to_take(20), last.try_to_take(1)) == (True, False)


def test_large_items_get_their_memory_in_order_of_arrival():
    budget, (first, second, third) = accounts(3)
    woken = []
    assert first.take_or_queue(260, lambda: woken.append("first"))
    assert not second.take_or_queue(260, lambda: woken.append("second"))
    assert not third.take_or_queue(260, lambda: woken.append("third"))
    first.give_back(260)
    assert woken == ["second"]
    assert not first.take_or_queue(260, lambda: woken.append("first"))
    assert second.take_or_queue(260, print)
    assert list(budget.queue) == [third, first]


def test_a_few_small_loans_overtake_a_large_one_and_the_next_is_woken_for_its_turn():
    _, (stalled, large, first, second, third) = accounts(5, capacity=1600)
    for each in (first, second, third):
        each.take(160)
    woken = []
    assert stalled.take_or_queue(660, print)
    assert not large.take_or_queue(660, print)
    granted = [each.take_or_queue(40, lambda: woken.append("small")) for each in (first, second, third)]
    assert granted == [True, True, False]
    first.give_back(40)
    assert (woken, third.take_or_queue(40, print)) == (["small"], True)


def test_loans_that_overtook_do_not_keep_a_large_one_waiting():
    _, (stalled, ending, large, small, *_) = accounts(80, capacity=1600)
    assert (stalled.take_or_queue(400, print), ending.take_or_queue(200, print)) == (True, True)
    assert (large.take_or_queue(600, print), small.take_or_queue(90, print)) == (False, True)
    ending.give_back(200)
    assert large.take_or_queue(600, print)


async def test_claims_that_together_fill_the_budget_still_all_finish():
    budget, peak = ByteBudget(100), []

    async def work():
        with budget.claim() as claim:
            for _ in range(8):
                await claim.grow(10)
                peak.append(budget.used)
                await asyncio.sleep(0)

    await asyncio.wait_for(asyncio.gather(*(work() for _ in range(20))), 60)
    assert (100 < max(peak) <= 180, budget.used) == (True, 0)


async def test_a_cancelled_wait_holds_up_no_later_claim():
    budget = ByteBudget(10)
    with budget.claim() as holder, budget.claim() as cancelled, budget.claim() as later:
        await holder.grow(20)
        waits = [asyncio.create_task(claim.grow(5)) for claim in (cancelled, later)]
        await asyncio.sleep(0)
        waits[0].cancel()
        budget.release(holder)
        await asyncio.wait_for(waits[1], 60)
        assert budget.used == 5


async def test_one_triggers_stalled_replies_leave_room_for_anothers():
    shared, stalled, healthy = ByteBudget(32), ByteBudget(2), ByteBudget(2)
    rooms = [ReplyRoom(stalled, shared) for _ in range(64)]
    granted = [room.try_to_grow(1) for room in rooms for _ in range(10)]
    assert (sum(granted), ReplyRoom(healthy, shared).try_to_grow(10)) == (10, True)
    for room in rooms:
        room.release()
    assert (stalled.used, shared.used) == (0, 10)


async def test_the_replies_of_many_triggers_never_wait_for_each_other_in_a_circle():
    shared = ByteBudget(32)

    async def read_a_reply(own):
        room = ReplyRoom(own, shared)
        for _ in range(10):
            await room.grow(1)
            await asyncio.sleep(0)
        room.release()

    triggers = [ByteBudget(2) for _ in range(20)]
    await asyncio.wait_for(asyncio.gather(*(read_a_reply(own) for _ in range(8) for own in triggers)), 20)
    assert shared.used == 0
