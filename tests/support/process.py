"""The real program, as a process.

It is forked from one that has done the imports. Any argument of `subprocess.Popen` but `env` and `cwd`
gets a new interpreter instead, which takes a second longer.
"""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from tests.rigs import manifests, programs
from tests.rigs.programs import GATEWAY, free_port
from tests.support import forked
from tests.support.waiting import eventually
from tests.support.wire import Wire


def running(command, port, log, **popen):
    start = forked.Fork if forked.can_start(command, popen) else subprocess.Popen
    return programs.running(command, port, log, start, **popen)


def run(*arguments, program=GATEWAY, **popen):
    command, text = [*map(str, (*program, *arguments))], popen.pop("input", "")
    if not forked.can_start(command, popen):
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60, **popen)
    with TemporaryFile("w+") as stdin, TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        stdin.write(text)
        stdin.seek(0)
        process = forked.Fork(command, stdin, stdout, stderr, **popen)
        try:
            status = process.wait(60)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


@dataclass
class Program:
    process: subprocess.Popen | forked.Fork
    admin_port: int
    log: Path

    def admin(self, path, **how):
        with Wire(self.admin_port) as wire:
            return wire.post(path, **({"headers": {"host": "localhost"}, "method": "GET"} | how))

    def samples(self):
        families = text_string_to_metric_families(self.admin("/metrics").body.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())

    def status(self, search=""):
        """What the status page shows."""
        return json.loads(self.admin(f"/status.json?{urlencode({'q': search})}").body)

    def story_of(self, event_id):
        """What the trail has about one event, or None."""
        return next((each for each in self.status(event_id)["events"] if each["id"] == event_id), None)

    def row_of(self, trigger):
        (row,) = (each for each in self.status()["triggers"] if each["name"] == trigger)
        return row

    def logged(self, event):
        lines = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [line for line in lines if line["event"] == event]

    def parked(self, action="list", *flags):
        result = run("parked", action, "--admin-port", self.admin_port, "-o", "json", *flags)
        assert "Traceback" not in result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def events(self, *arguments):
        """Run `gateway events`, which must succeed, and return its output as JSON."""
        result = run("events", *arguments, "--admin-port", self.admin_port, "-o", "json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def parked_events(self):
        """What `gateway parked list` shows, without the time that starting the command takes."""
        # The earlier versions, from which tests upgrade, have another route.
        events, names = [], self.admin("/names")
        for broker in json.loads((names if names.status == 200 else self.admin("/brokers")).body):
            query = {"broker": broker}
            while query:
                page = json.loads(self.admin(f"/parked?{urlencode(query)}").body)
                events += page["events"]
                query = page["next"] is not None and query | {"after": page["next"]}
        return events

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        assert self.process.wait(60) == 0

    def wait_until_ready(self):
        eventually(lambda: self.admin("/readyz").status == 200)

    def assert_no_crash(self):
        assert "Traceback" not in self.log.read_text()


@dataclass
class Gateway(Program):
    port: int
    internal_port: int
    file: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self, **how):
        return Wire(self.port, **how)

    def post(self, *args, client="127.0.0.1", **kwargs):
        with self.connect(client=client) as wire:
            return wire.post(*args, **kwargs)

    def post_inside(self, *args, **kwargs):
        with Wire(self.internal_port) as wire:
            return wire.post(*args, **kwargs)

    def reload(self, resources):
        loaded = len(self.logged("Plan loaded"))
        manifests.write(self.file, resources)
        eventually(lambda: len(self.logged("Plan loaded")) > loaded)


@contextmanager
def start_gateway(folder, resources, *flags, program=GATEWAY, **popen):
    """`resources` is a list of manifests, or the path of a file or a folder."""
    port, admin_port, internal_port = free_port(), free_port(), free_port()
    file = resources if isinstance(resources, Path) else manifests.write(folder / f"{port}.yaml", resources)
    ports = ("--port", port, "--admin-port", admin_port, "--internal-port", internal_port)
    log = folder / f"{port}.log"
    with running(
        [*program, "serve", "-f", file, *ports, "--data-dir", folder / "data", *flags],
        admin_port,
        log,
        **popen,
    ) as process:
        gateway = Gateway(process, admin_port, log, port, internal_port, file)
        gateway.wait_until_ready()
        yield gateway
        # Its drain would wait for whatever subscriber or sink the test has left down.
        process.kill()
    gateway.assert_no_crash()
