"""When a quota starts again."""

import asyncio
from datetime import UTC, datetime

import pytest
import redis

from gateway.edge.limits.periods import period_at
from gateway.edge.limits.quota import QuotaCounter
from gateway.edge.limits.quota_file import QuotaFile
from gateway.edge.limits.quota_ledger import QuotaLedger
from gateway.edge.limits.shared_state import SharedState
from gateway.edge.producer import Producer
from gateway.errors import Refusal
from gateway.plan.model import ProducerPlan, Quota
from gateway.values.quantities import parse_quota
from tests.support.plans import resolved
from tests.support.producers import guarded, user

DAY = 86400


def unix(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.fixture
def counter_of(tmp_path):
    def make(text, clock, shared=None):
        ledger = QuotaLedger(QuotaFile(tmp_path), clock)
        return QuotaCounter("default/s", "u", Quota(*parse_quota(text)), ledger, shared)

    return make


@pytest.mark.parametrize(
    ("quota", "now", "start", "end"),
    [
        ("100/month", "2031-01-31T23:59:59.9999", "2031-01-01", "2031-02-01"),
        ("100/month", "2031-02-01", "2031-02-01", "2031-03-01"),
        ("100 per Month", "2032-02-29T12:00", "2032-02-01", "2032-03-01"),
        ("100/month", "2031-12-31", "2031-12-01", "2032-01-01"),
        ("100/3 months", "2031-06-30", "2031-04-01", "2031-07-01"),
        ("100/5 months", "1971-01-15", "1970-11-01", "1971-04-01"),
        ("100/12 months", "2031-12-30", "2031-01-01", "2032-01-01"),
        ("100/year", "2032-12-31", "2032-01-01", "2033-01-01"),
        ("100/30 days", "1970-02-01", "1970-01-31", "1970-03-02"),
        ("100/day", "2031-05-06T07:08", "2031-05-06", "2031-05-07"),
    ],
)
def test_a_period_follows_the_utc_calendar(quota, now, start, end):
    (source,) = resolved(guarded("http://a.test", {"basicAuths": [user("u", quota=quota)]})).plan.sources
    assert period_at(source.access.producers["u"].quota, unix(now)) == (unix(start), unix(end))


async def test_a_monthly_quota_starts_again_on_the_first(counter_of):
    now = unix("2031-01-01")
    counter = counter_of("2/month", lambda: now)
    await counter.spend(2)
    now = unix("2031-01-31T23:59:50")
    with pytest.raises(Refusal) as caught:
        counter.refuse_if_used_up()
    assert caught.value.retry_after == 10
    now = unix("2031-02-01")
    assert counter.standing() == (2, 28 * DAY, 28 * DAY)


async def test_events_of_the_last_period_are_not_given_back_to_the_next(counter_of):
    now = 3590
    counter = counter_of("2/hour", lambda: now)
    spent_from = await counter.spend(2)
    now = 3600
    await counter.spend(1)
    await counter.give_back(2, spent_from)
    assert counter.standing()[0] == 1


def test_the_headers_give_the_length_of_this_month(counter_of):
    producer = Producer("u", ProducerPlan(), counter_of("100/month", lambda: unix("2032-02-28")), None)
    assert producer.limit_headers().splitlines() == [
        f'RateLimit-Policy: "quota";q=100;w={29 * DAY}',
        f'RateLimit: "quota";r=100;t={2 * DAY}',
    ]


async def test_replicas_share_a_calendar_month(counter_of, redis_port):
    now, is_up = unix("2031-01-01"), asyncio.Event()
    shared = SharedState(f"redis://127.0.0.1:{redis_port}", lambda up: up and is_up.set())
    first, second = (counter_of("2/month", lambda: now, shared) for _ in range(2))
    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(shared.follow())
        await is_up.wait()
        await first.spend(2)
        with redis.Redis(port=redis_port) as client:
            (key,) = client.keys("*quota*")
            assert client.ttl(key) > 30.5 * DAY
        now = unix("2031-01-31T23:59:59")
        with pytest.raises(Refusal):
            await second.spend(1)
        now = unix("2031-02-01")
        await second.spend(1)
        await first.spend(1)
        assert first.standing()[0] == 0
        following.cancel()
