"""Numbered events through an edge and its brokers, under faults in a seeded order, and then the ledger."""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from loadtests.chaos import faults
from loadtests.chaos.events import BROKERS, KAFKA_SERVERS, SMALL_BROKERS
from loadtests.chaos.full_store import fill
from loadtests.chaos.ledger import Ledger
from loadtests.chaos.mesh import NAMESPACE, Mesh
from loadtests.chaos.mock_cluster import MockCluster
from loadtests.chaos.producers import Allowance, produce
from loadtests.chaos.real_cluster import RealCluster
from loadtests.chaos.replicated_redis import ReplicatedRedis
from loadtests.chaos.subscriber import Subscriber
from loadtests.chaos.triggers import TRIGGERS, Role
from tests.rigs.programs import free_port

# The gauges are measured each second, so one reading may be from before the last event.
_QUIET_READINGS = 3


async def run(work: Path, flags: argparse.Namespace) -> Ledger:
    ledger, port = Ledger(), free_port()
    subscriber = Subscriber(ledger, flags.outage)
    allowance = Allowance()
    server = await asyncio.start_server(subscriber.serve, "127.0.0.1", port, backlog=1024)
    with ExitStack() as stack:
        redis = stack.enter_context(ReplicatedRedis(work / "redis"))
        redis.start()
        kafka = stack.enter_context(closing(_kafka_for(flags)))
        configs = {"embedded": {}, "redis": redis.config, "kafka": kafka.config}
        flaws = {"acknowledge_early": flags.acknowledge_early, "ignore_keys": flags.ignore_keys}
        mesh = stack.enter_context(Mesh(work, f"http://127.0.0.1:{port}", configs, **flaws))
        mesh.start_all()
        catalogue = (
            faults.of_the_mesh(mesh, subscriber) | faults.of_redis(redis) | faults.of_kafka(kafka, ledger)
        )
        if unknown := set(flags.fault) - catalogue.keys():
            parser.error(f"no such fault: {', '.join(unknown)}. There are: {', '.join(catalogue)}")
        schedule = [(name, catalogue[name]) for name in flags.fault or catalogue] * flags.rounds
        random.Random(flags.seed).shuffle(schedule)
        # A broker that responds before it stores an event can never say that it is full.
        to_fill = [] if flags.acknowledge_early else list(SMALL_BROKERS)
        time_limit = asyncio.timeout(120 + 2 * flags.outage + flags.events / 250 + 10 * len(schedule))
        try:
            async with time_limit:
                await asyncio.gather(
                    produce(mesh, ledger, allowance, flags.events),
                    _inflict(schedule, ledger, allowance, flags.events),
                    *(fill(mesh, ledger, subscriber, broker, flags.outage) for broker in to_fill),
                )
                await _backlogs_empty(mesh, ledger)
        except TimeoutError:
            if not time_limit.expired():
                raise
            ledger.problems.append("the time ran out, so events that still wait count as lost")
        if isinstance(kafka, MockCluster) and await asyncio.to_thread(kafka.has_dropped_records):
            ledger.problems.append("Kafka's mock overflowed and dropped records. Give it more partitions")
        for trigger, number in await asyncio.to_thread(mesh.parked):
            ledger.accounts[trigger].parked.add(number)
    server.close()
    return ledger


def _kafka_for(flags: argparse.Namespace) -> MockCluster | RealCluster:
    """Return the run's Kafka cluster, and print what the run leaves out on it."""
    if not KAFKA_SERVERS:
        print("Kafka is librdkafka's mock, so it gets no large events.")
        return MockCluster(flags.events)
    cluster = RealCluster(KAFKA_SERVERS, flags.kafka_commands)
    if cluster.can_be_stopped:
        print(f"Kafka is at {KAFKA_SERVERS}. The fault that moves coordinators and leaders is left out.")
    else:
        print(f"Kafka is at {KAFKA_SERVERS}. Its faults are left out, because --kafka-commands is not given.")
    return cluster


async def _inflict(
    schedule: Sequence[tuple[str, faults.Fault]], ledger: Ledger, allowance: Allowance, events: int
) -> None:
    """Inflict the faults in turn. Each has its own share of the events, so it meets traffic at any speed."""
    share = events / (len(schedule) + 1)
    started = time.monotonic()
    for turn, (name, fault) in enumerate(schedule):
        await asyncio.to_thread(fault.prepare)
        allowance.raise_to(share * (turn + 1))
        while ledger.accepted_at_edge < share * (turn + 1 / 3):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        print(
            f"{time.monotonic() - started:5.0f} s {ledger.accepted_at_edge:>9,} accepted: {name}", flush=True
        )
        await asyncio.to_thread(fault.strike)
    allowance.raise_to(events)


async def _backlogs_empty(mesh: Mesh, ledger: Ledger) -> None:
    """Wait for every backlog to empty. The events that always fail are dropped once the good ones are in."""
    quiet = 0
    mixed = [trigger for trigger in TRIGGERS.values() if trigger.role is Role.MIXED]
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        while quiet < _QUIET_READINGS:
            await asyncio.sleep(1)
            text = (await client.get(f"http://127.0.0.1:{mesh.admin_port}/metrics")).text
            samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
            is_up = [each.value for each in samples["gateway_store_up"]] == [1] * len(BROKERS)
            behind = {
                each.labels["trigger"].removeprefix(f"{NAMESPACE}/")
                for each in samples["gateway_trigger_backlog_events"]
                if each.value
            }
            for trigger in mixed:
                if is_up and trigger.name in behind and not ledger.good_events_wait(trigger):
                    dropped = await asyncio.to_thread(mesh.drop_backlog, trigger.name)
                    ledger.accounts[trigger.name].still_waiting |= dropped
            quiet = quiet + 1 if is_up and not behind else 0


parser = argparse.ArgumentParser(prog="python -m loadtests.chaos", description=__doc__)
parser.add_argument("--events", type=int, default=1_000_000)
parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
parser.add_argument("--fault", action="append", default=[], help="only this fault; may be repeated")
parser.add_argument(
    "--outage", type=float, default=60, help="the seconds that an outage or a full store lasts"
)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--acknowledge-early", action="store_true", help="break the broker; the run must fail")
parser.add_argument("--ignore-keys", action="store_true", help="order no trigger by key; the run must fail")
parser.add_argument(
    "--kafka-commands",
    nargs=2,
    metavar=("STOP", "START"),
    help="shell commands that stop and start the Kafka in TEST_KAFKA_SERVERS, and return when that is done",
)
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the logs and data in this new folder")
arguments = parser.parse_args()
if arguments.kafka_commands and not KAFKA_SERVERS:
    parser.error("--kafka-commands needs a cluster. Set TEST_KAFKA_SERVERS=host:port")
if arguments.keep:
    if arguments.keep.exists():
        parser.error(f"{arguments.keep} exists. Give --keep a new folder")
    arguments.keep.mkdir(parents=True)

with tempfile.TemporaryDirectory() as folder:
    outcome = uvloop.run(run((arguments.keep or Path(folder)).resolve(), arguments))
totals, failures = outcome.audit()
print("\nanswers:", ", ".join(f"{count:,} {status}" for status, count in outcome.answers.most_common()))
for what, count in totals.items():
    print(f"{what:28}{count:>10,}")
if failures:
    sys.exit("\n  ".join(["The run failed:", *failures]))
