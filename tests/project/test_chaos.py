import os
import re
import subprocess
import sys

import pytest

from loadtests.chaos import events
from loadtests.chaos.ledger import Ledger
from loadtests.chaos.triggers import TRIGGERS
from tests.support import needs


def chaos(*flags):
    needs.program("redis-server")
    command = [sys.executable, "-m", "loadtests.chaos", "--rounds=1", *flags]
    on_the_mock = os.environ | {"TEST_KAFKA_SERVERS": ""}
    result = subprocess.run(
        command, cwd=needs.ROOT, env=on_the_mock, capture_output=True, text=True, timeout=230
    )
    counts = re.findall(r"^([a-z -]+?) +([\d,]+)$", result.stdout, re.MULTILINE)
    assert counts, result.stdout + result.stderr
    print(result.stdout, result.stderr)
    return result.returncode, {what: int(count.replace(",", "")) for what, count in counts}


@pytest.mark.second_tier
def test_every_fault_once_loses_nothing():
    status, ledger = chaos("--events=7000", "--outage=3", "--seed=1563")
    assert (status, ledger["accepted"], ledger["lost"], ledger["altered"]) == (0, 7000, 0, 0)
    for store, share in {"embedded": 3000, "redis": 3000, "kafka": 1000}.items():
        assert ledger[f"{store} accepted"] == share
        for outcome in ("delivered", "dead-lettered", "parked", "replies delivered"):
            assert ledger[f"{store} {outcome}"] > 0
    assert ledger["delivered by rare lane"] == 3
    assert (ledger["delivered by key"], ledger["reordered"]) == (1050, 0)
    assert ledger["large events accepted"] == 6
    assert ledger["delivered after the outage"] == 700
    assert (ledger["delivered among failing"], ledger["failing and still waiting"]) == (7, 63)
    assert ledger["refused by full stores"] >= 2


@pytest.mark.second_tier
def test_the_ledger_notices_a_broker_that_acknowledges_too_early():
    status, ledger = chaos(
        "--events=1500", "--outage=0", "--fault=the broker is killed", "--acknowledge-early"
    )
    assert (status, ledger["lost"] > 0) == (1, True)


@pytest.mark.second_tier
def test_the_ledger_notices_triggers_that_ignore_the_keys():
    status, ledger = chaos("--events=1500", "--outage=0", "--fault=the subscriber fails", "--ignore-keys")
    assert (status, ledger["reordered"] > 0, ledger["lost"]) == (1, True, 0)


@pytest.mark.parametrize(
    ("arrivals", "reordered"),
    [([0, 1, 17], 0), ([0, 1, 0, 17, 1], 0), ([40, 0, 41, 1], 0), ([1, 0, 17], 1), ([17, 0, 1, 17], 2)],
    ids=["in order", "repeats", "two keys", "swapped", "one overtakes two"],
)
def test_only_first_arrivals_within_a_key_count_as_reordered(arrivals, reordered):
    ledger = Ledger()
    for number in arrivals:
        ledger.arrived(
            TRIGGERS["embedded-keyed"], events.attributes_of(number), events.data_of(number), False
        )
    assert ledger.audit()[0]["reordered"] == reordered


def test_each_event_with_a_key_waits_for_the_one_before_it_at_the_same_broker():
    latest = {}
    for number in filter(events.key_of, range(5000)):
        place = events.broker_of(number), events.key_of(number)
        assert events.previous_of_its_key(number) == latest.get(place)
        latest[place] = number
