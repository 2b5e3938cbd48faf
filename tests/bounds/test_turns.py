import asyncio
from itertools import pairwise

from gateway.bounds.turns import TurnQuota


async def test_a_crowd_passes_in_order_and_a_few_at_a_time():
    quota, passed, seen = TurnQuota(4), [], [0]

    async def pass_by(number):
        await quota.wait()
        passed.append(number)

    async with asyncio.TaskGroup() as tasks:
        for number in range(100):
            tasks.create_task(pass_by(number))
        while len(passed) < 100:
            await asyncio.sleep(0)
            seen.append(len(passed))
    assert passed == list(range(100))
    assert max(later - earlier for earlier, later in pairwise(seen)) == 4
