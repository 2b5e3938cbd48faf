"""The real limits, in a running gateway. `make node-test` also tries them under the chart's memory limit."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.rigs.programs import GATEWAY
from tests.rigs.runaways import RUNAWAYS, transforming_source
from tests.support import needs
from tests.support.waiting import eventually
from tests.support.wire import BINARY, request

JSON = BINARY | {"content-type": "application/json"}
# Each of the others takes seconds more, and meets a limit that one of these meets.
CASES = {name: case for name, case in RUNAWAYS.items() if "tree" not in name}
READ_ONLY = 'mount -o remount,bind,ro / && test ! -w / && exec "$@"'


def in_namespace(namespace, manifests):
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in manifests]


@pytest.fixture
def on_a_read_only_root():
    prefix = (needs.program("unshare"), "--map-root-user", "--mount", "sh", "-c", READ_ONLY, "sh")
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs a mount namespace, which this machine does not allow")
    return (*prefix, *GATEWAY)


def test_runaways_are_refused_while_another_namespace_goes_on(serve, sink, on_a_read_only_root):
    manifests = in_namespace("shop", transforming_source("good", "data", {"uri": sink.url}))
    for name, (expression, _, _) in CASES.items():
        manifests += in_namespace(name, transforming_source(name, expression, {"uri": sink.url}))
    gateway = serve(manifests, program=on_a_read_only_root)
    with ThreadPoolExecutor(1) as thread:
        for name, (_, data, _) in CASES.items():
            runaway = thread.submit(gateway.post, f"/{name}", JSON | {"ce-id": name}, data)
            while not runaway.done():
                assert gateway.post("/good", JSON, b'{"a": 1}').status == 202
                with suppress(TimeoutError):
                    runaway.result(0.1)
            assert runaway.result().status == 422
    eventually(lambda: len(gateway.logged("request refused")) == len(CASES))
    log = gateway.log.read_text()
    for name, (_, _, cause) in CASES.items():
        assert re.search(f"{name}.*({cause})", log)


@pytest.mark.second_tier
def test_a_signal_to_the_process_group_lets_evaluations_finish(serve, sink):
    gateway = serve(transforming_source("good", "data", {"uri": sink.url}), process_group=0)
    assert not psutil.Process(gateway.process.pid).children()
    assert gateway.post("/good", JSON, b"{}").status == 202
    (worker,) = psutil.Process(gateway.process.pid).children()
    with gateway.connect() as wire:
        assert wire.post("/good", JSON, b"{}").status == 202
        worker.suspend()
        wire.send(request("/good", JSON, b"{}"))
        # By this answer, the gateway has read that request.
        gateway.admin("/healthz")
        os.killpg(gateway.process.pid, signal.SIGTERM)
        eventually(lambda: gateway.logged("draining"))
        worker.resume()
        assert wire.answer().status == 202
    assert gateway.process.wait(60) == 0
    assert not worker.is_running()
