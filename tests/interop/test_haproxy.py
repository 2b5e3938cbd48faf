"""HAProxy in front of the gateway, passing TCP through with the PROXY protocol."""

import csv
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

import pytest

from tests.http.server.test_tls import issue, tls_flags
from tests.rigs.manifests import source
from tests.rigs.programs import free_port, running
from tests.support import needs
from tests.support.process import Gateway, start_gateway
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BINARY, Wire

SERVER_OPTIONS = {
    "v1": "send-proxy",
    "v2": "send-proxy-v2",
    "v2-with-fields": "send-proxy-v2 proxy-v2-options crc32c,unique-id",
}
# A client of its own for each test, since the guess limit outlasts a test.
CLIENTS = (f"127.0.0.{number}" for number in count(2))


@dataclass
class Balanced:
    gateway: Gateway
    sink: RecordingSink
    trust: object
    ports: dict
    stats_port: int

    def post(self, version, client, login, headers=BINARY):
        with Wire(self.ports[version], tls=self.trust, client=client) as wire:
            return wire.post("/", headers, login=login).status

    def checks(self):
        """Return the result of the latest health check of each server."""
        with socket.create_connection(("127.0.0.1", self.stats_port), timeout=60) as stats:
            stats.sendall(b"show stat -1 4 -1\n")
            with stats.makefile() as table:
                return {
                    row["svname"]: row["check_status"].removeprefix("* ") for row in csv.DictReader(table)
                }


def configuration(ports, stats_port, gateway_port, tls):
    server = f"127.0.0.1:{gateway_port} check inter 100ms"
    proxies = "".join(
        f"listen {version}\n  bind 127.0.0.1:{ports[version]}\n  server {version} {server} {options}\n"
        for version, options in SERVER_OPTIONS.items()
    )
    check_tls = "check-ssl verify none" if tls else ""
    return f"""
global
  maxconn 100
  nbthread 1
  stats socket ipv4@127.0.0.1:{stats_port}
defaults
  mode tcp
  timeout connect 60s
  timeout check 60s
  timeout client 60s
  timeout server 60s
  unique-id-format %ci:%cp
  default-server fall 1000
{proxies}
backend bare
  server connect-only {server}
backend http
  option httpchk OPTIONS /
  server http {server} send-proxy-v2 check-send-proxy {check_tls}
"""


@pytest.fixture(scope="module", params=["plain", "tls"])
def balanced(request, tmp_path_factory):
    haproxy, folder = needs.program("haproxy"), tmp_path_factory.mktemp("haproxy")
    trust = issue(folder) if request.param == "tls" else None
    flags = ("--proxy-protocol", "--trusted-proxy", "127.0.0.1", *(tls_flags(folder) if trust else ()))
    with ExitStack() as stack:
        sink = stack.enter_context(RecordingSink())
        users = dict.fromkeys([*SERVER_OPTIONS, "u"], "p")
        gateway = stack.enter_context(start_gateway(folder, source("s", sink.url, users), *flags))
        ports, stats_port = {version: free_port() for version in SERVER_OPTIONS}, free_port()
        file = folder / "haproxy.cfg"
        file.write_text(configuration(ports, stats_port, gateway.port, trust))
        stack.enter_context(running([haproxy, "-db", "-f", file], stats_port, folder / "haproxy.log"))
        balanced = Balanced(gateway, sink, trust, ports, stats_port)
        # HAProxy has bound every port once it serves its statistics.
        eventually(balanced.checks)
        yield balanced


def test_health_checks_pass_without_a_refusal(balanced):
    passed = dict.fromkeys([*SERVER_OPTIONS, "connect-only"], "L4OK") | {"http": "L7OK"}
    eventually(lambda: balanced.checks() == passed)
    assert "127.0.0.1" not in [row["client"] for row in balanced.gateway.status()["refusals"]]
    assert "127.0.0.1" not in [line.get("client") for line in balanced.gateway.logged("request refused")]


@pytest.mark.parametrize("version", SERVER_OPTIONS)
def test_a_client_that_guesses_does_not_lock_out_another(balanced, version):
    guesser, other = next(CLIENTS), next(CLIENTS)
    balanced.sink.reset()
    assert [balanced.post(version, guesser, f"{version}:guess{n}") for n in range(21)] == [401] * 20 + [429]
    assert balanced.post(version, other, f"{version}:p") == 202
    assert balanced.post(version, guesser, f"{version}:p") == 429
    assert balanced.sink.ids == ["e1"]


def test_a_client_cannot_escape_the_guess_limit_with_forwarded_for(balanced):
    guesser = next(CLIENTS)
    statuses = [
        balanced.post("v2", guesser, f"u:guess{n}", BINARY | {"x-forwarded-for": f"192.0.2.{n}"})
        for n in range(21)
    ]
    assert statuses[-1] == 429
