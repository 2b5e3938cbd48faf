"""A crash, an edit or a shortage of memory that falls between two steps of a delivery."""

import asyncio

import pytest

from gateway.broker.memory.fair_budget import Account
from tests.support.in_process import event, until

pytestmark = pytest.mark.parametrize("rig", ["Embedded"], indirect=True)


def record_attempts(rig, respond):
    """Return a list that gets the id of each attempt. `respond` gets that id too."""
    attempts = []

    def answer(_url, headers, _body):
        attempts.append(headers["ce-id"])
        return respond(headers["ce-id"])

    rig.answer = answer
    return attempts


def runner_of(rig, name):
    return rig.broker.dispatcher.runners[name]


async def is_drained(rig):
    await rig.advance(10)
    return await rig.backlog() == 0


async def test_a_trigger_goes_on_probing_when_its_newest_event_holds_all_its_memory(rig):
    record_attempts(rig, lambda _: 503)
    rig.configure(rig.trigger("t"))
    rig.services.memory.divide_among(1000)
    runner = runner_of(rig, "t")
    await rig.broker.send_batch(map(event, range(100)), {})
    await until(lambda: runner._newest and not runner._workers.jobs and not runner.is_refilling)
    # It is a waiting event's turn, and other triggers have borrowed all the memory for that.
    runner.pace.last_probe_was_new = True
    await rig.send("large", bytes(40_000))
    await until(lambda: runner._newest.message.headers["ce-id"] == "large")
    others = Account(rig.services.memory.events)
    others.take(borrowed := others.room)
    await rig.advance(10)
    await rig.usage()

    others.give_back(borrowed)
    attempts = record_attempts(rig, lambda _: 202)
    await until(lambda: is_drained(rig))
    assert len(set(attempts)) == 101


async def test_an_event_in_flight_is_delivered_after_its_trigger_crashes_with_an_idle_worker(rig):
    attempts = record_attempts(rig, lambda name: asyncio.Event().wait() if attempts == ["slow"] else 202)
    rig.configure(rig.trigger("t"))
    runner = runner_of(rig, "t")
    await rig.send("slow")
    await until(lambda: attempts)
    await rig.send("fast")
    await until(lambda: runner._workers._idle)

    def crash():
        raise RuntimeError

    runner.seconds_until_refill = crash
    runner.may_refill.set()
    await until(lambda: is_drained(rig))
    assert (attempts, runner.memory.used, rig.crashes.pop()) == (["slow", "fast", "slow"], 0, "the trigger t")
