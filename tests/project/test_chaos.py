import os
import re
import subprocess
import sys

import pytest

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
    # In this seed's order, Kafka's consumers rejoin during other faults, which saves about 20 s.
    status, ledger = chaos("--events=7000", "--outage=3", "--seed=1563")
    assert (status, ledger["accepted"], ledger["lost"], ledger["altered"]) == (0, 7000, 0, 0)
    for store, share in {"embedded": 3000, "redis": 3000, "kafka": 1000}.items():
        assert ledger[f"{store} accepted"] == share
        for outcome in ("delivered", "dead-lettered", "parked", "replies delivered"):
            assert ledger[f"{store} {outcome}"] > 0
    assert ledger["delivered by rare lane"] == 3
    assert ledger["large events accepted"] == 6
    assert ledger["delivered after the outage"] == 700
    assert ledger["refused by full stores"] >= 2


@pytest.mark.second_tier
def test_the_ledger_notices_a_broker_that_acknowledges_too_early():
    status, ledger = chaos(
        "--events=1500", "--outage=0", "--fault=the broker is killed", "--acknowledge-early"
    )
    assert (status, ledger["lost"] > 0) == (1, True)
