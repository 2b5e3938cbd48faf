"""Runs the commands of docs/guides/recover-from-a-bad-deploy.md, in order, in one shell."""

import os
import re
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

from tests.rigs.manifests import broker, reference_to, source, trigger
from tests.support import needs
from tests.support.brokers import finished, ids_at
from tests.support.plans import placed
from tests.support.waiting import eventually
from tests.support.wire import BINARY

PAGE = (needs.ROOT / "docs" / "guides" / "recover-from-a-bad-deploy.md").read_text()
BLOCKS = [
    textwrap.dedent(each) for each in re.findall(r"^ *```sh\n(.*?)^ *```", PAGE, re.MULTILINE | re.DOTALL)
]


def test_the_guides_commands_deliver_the_lost_events_to_that_subscriber_alone(serve, sink, tmp_path):
    default, refused = broker("default"), broker("refused")
    resources = [
        *default,
        *refused,
        *source(
            "invoices",
            {"ref": reference_to(default[0])},
            {"erp": "pw"},
            path="/invoices",
            schemas=[{"type": "invoice.paid", "schema": {"required": ["amount"]}}],
            refusedSink={"ref": reference_to(refused[0])},
        ),
        trigger("billing", "default", f"{sink.url}/billing"),
        trigger("audit", "default", f"{sink.url}/audit"),
    ]
    gateway = serve(placed(resources, namespace="shop"))
    sink.answer = lambda each: 400 if (each.target, each.id) == ("/billing", "parked") else 200
    bodies = {
        "evt_123": b'{"amount": 1.10}',
        "other": b'{"amount": 2}',
        "parked": b'{"amount": 3}',
        "kept": b"{}",
    }
    statuses = [
        gateway.post(
            "/invoices",
            BINARY | {"ce-id": name, "ce-type": "invoice.paid", "content-type": "application/json"},
            body,
            login="erp:pw",
        ).status
        for name, body in bodies.items()
    ]
    assert statuses == [202, 202, 202, 422]
    eventually(lambda: finished(gateway) == 6)
    # The guide writes the end of the bug in whole seconds.
    sent_at = int(time.time())
    eventually(lambda: int(time.time()) > sent_at)
    sink.reset()

    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(needs.ROOT),
        "GATEWAY_ADMIN_PORT": str(gateway.admin_port),
    }
    shell = [needs.program("bash"), "-euc", "".join(BLOCKS)]
    done = subprocess.run(shell, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Would replay: 3." in done.stdout) == (0, True), done.stderr
    assert (tmp_path / "evt_123.json").read_bytes() == bodies["evt_123"]
    sink.wait_for(7)
    assert Counter(ids_at(sink, "/billing")) == {"evt_123": 2, "other": 1, "parked": 2, "kept": 1}
    assert ids_at(sink, "/audit") == ["kept"]
    assert all(each.body == bodies[each.id] and "gateway-replay" in each.headers for each in sink.received)
