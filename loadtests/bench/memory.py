"""Measure a broker's peak memory under the workloads that cost it most, with the chart's settings."""

from functools import partial

from loadtests.bench import load
from loadtests.bench.comparison import Bench
from loadtests.bench.stored import trigger
from loadtests.bench.subscribers import REPLY_TYPE, hang, reply, take
from loadtests.bench.trial import Trial, measure

_MIB = 2**20
_TRIGGERS, _LARGE = 256, 9 * _MIB
_TYPE = load.ATTRIBUTES["type"]
_TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
# Redis keeps the replies in its own memory, and would pass the ceiling before all were delivered.
_REPLIES_ON_REDIS = 16


def memory_one_match(bench: Bench) -> None:
    measure(bench, "One 9 MiB event, and 256 triggers of which one matches", _one_match)


def memory_all_match(bench: Bench) -> None:
    measure(bench, "One 9 MiB event that all 256 triggers match", _all_match)


def memory_hanging(bench: Bench) -> None:
    measure(bench, "1,000 tiny events, for 255 subscribers that hang and one that works", _hanging)


def memory_tracestate(bench: Bench) -> None:
    measure(bench, "32 batches of 5,000 tiny events at once, each with a 15 KB tracestate", _tracestate)


def memory_mixed_sizes(bench: Bench) -> None:
    measure(bench, "A start on 300 small events and then 100 of 4 MiB, for three triggers", _mixed_sizes)


def memory_replies(bench: Bench) -> None:
    measure(bench, "256 triggers whose subscribers each reply with 9 MiB", _replies)


async def _one_match(trial: Trial) -> None:
    healthy = await trial.subscribers(1, take)
    trial.expect("events delivered", lambda: healthy.events[0], 1)
    event_types = [*(f"other.{number}" for number in range(_TRIGGERS - 1)), _TYPE]
    with trial.gateway([trigger(f"t{n}", healthy.urls[0], each) for n, each in enumerate(event_types)]):
        await trial.send([load.binary(_LARGE).request])
        await trial.finish()


async def _all_match(trial: Trial) -> None:
    healthy = await trial.subscribers(_TRIGGERS, take)
    trial.expect("subscribers got the event", lambda: sum(map(bool, healthy.events)), _TRIGGERS)
    with trial.gateway([trigger(f"t{n}", url) for n, url in enumerate(healthy.urls)]):
        await trial.send([load.binary(_LARGE).request])
        await trial.finish()


async def _hanging(trial: Trial) -> None:
    events = 1000
    hanging = await trial.subscribers(_TRIGGERS - 1, hang)
    healthy = await trial.subscribers(1, take)
    trial.expect("subscribers hung on a request", lambda: sum(map(bool, hanging.events)), _TRIGGERS - 1)
    trial.expect("events delivered to the other", lambda: healthy.events[0], events)
    with trial.gateway([trigger(f"t{n}", url) for n, url in enumerate(hanging.urls + healthy.urls)]):
        await trial.send([load.binary(16).request] * events, connections=16)
        await trial.finish()


async def _tracestate(trial: Trial) -> None:
    batches = 32
    batch = load.batch(5000, 16, Traceparent=_TRACEPARENT, Tracestate="vendor=" + "x" * 15_000)
    healthy = await trial.subscribers(1, take)
    trial.expect("events delivered", lambda: healthy.events[0], batches * batch.events)
    with trial.gateway([trigger("t", healthy.urls[0])]):
        await trial.send([batch.request] * batches, connections=batches)
        await trial.finish()


async def _mixed_sizes(trial: Trial) -> None:
    requests = [load.binary(16).request] * 300 + [load.binary(4 * _MIB).request] * 100
    healthy = await trial.subscribers(3, take)
    trial.expect("events delivered to each", lambda: min(healthy.events), len(requests))
    # A trigger whose subscriber does not exist is paused, so the events stay in the store.
    missing = {"ref": {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "missing"}}
    with trial.gateway([trigger(f"t{n}", missing) for n in range(len(healthy.urls))]):
        await trial.send(requests)
    # The next gateway has seen none of the sizes.
    with trial.gateway([trigger(f"t{n}", url) for n, url in enumerate(healthy.urls)]):
        await trial.finish()


async def _replies(trial: Trial) -> None:
    replying = await trial.subscribers(_TRIGGERS, partial(reply, _LARGE))
    healthy = await trial.subscribers(1, take)
    triggers = [trigger(f"t{n}", url, _TYPE) for n, url in enumerate(replying.urls)]
    triggers.append(trigger("replies", healthy.urls[0], REPLY_TYPE))
    wanted = _REPLIES_ON_REDIS if trial.store.redis else _TRIGGERS
    trial.expect("replies delivered", lambda: healthy.events[0], wanted)
    # Replies may take four times the cap, and Redis keeps them in its own memory.
    with trial.gateway(triggers, max_size="256MiB" if trial.store.redis else "1GiB"):
        await trial.send([load.binary().request])
        await trial.finish()
