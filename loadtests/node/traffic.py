"""Sends events through the pod that runs `peer.py`, and accounts for each."""

import base64
import itertools
import json
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from string import Template
from typing import IO

from loadtests.node.cluster import Cluster, Failure, wait_until
from loadtests.node.ledger import Ledger

HERE = Path(__file__).parent
USER = "shop"
# For each stream of events, the path of its source and the number that it sends in a second.
STREAMS = {"direct": ("/direct", 2), "brokered": ("/brokered", 5), "slow": ("/brokered", 1)}


class Traffic:
    def __init__(self, edge: str, password: str, requests: IO[str], ledger: Ledger) -> None:
        self.ledger = ledger
        self._edge = edge
        self._login = {"authorization": "Basic " + base64.b64encode(f"{USER}:{password}".encode()).decode()}
        self._requests = requests
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def ask(self, url: str, headers: dict[str, str], body: str = "hello") -> str:
        """Send one event, wait for its answer, and return its id."""
        event = self._send("single", url, headers, body)
        wait_until(f"{url} answers", lambda: event in self.ledger.answers)
        return event

    def ask_source(self, path: str, data: str = "1") -> str:
        return self.ask(self._edge + path, self._login | {"content-type": "application/json"}, data)

    @contextmanager
    def step(self, name: str, streams: Sequence[str] = ("direct", "brokered")) -> Iterator[None]:
        """Keep the streams going through the block. Then print its row, and fail if an event was lost."""
        sent: dict[str, list[str]] = {stream: [] for stream in streams}
        stop = threading.Event()
        senders = [threading.Thread(target=self._keep_sending, args=(*each, stop)) for each in sent.items()]
        for sender in senders:
            sender.start()
        try:
            yield
            # Long enough for the last change to reach kube-proxy.
            time.sleep(3)
        finally:
            stop.set()
            for sender in senders:
                sender.join()
        self._account_for(name, sent)

    def _account_for(self, step: str, sent: dict[str, list[str]]) -> None:
        ledger, events = self.ledger, list(itertools.chain(*sent.values()))
        wait_until("the producer has reported every request", lambda: ledger.answers.keys() >= set(events))
        with suppress(Failure):
            wait_until("all are delivered", lambda: not ledger.undelivered(events))
        print(ledger.row(step, events))
        if lost := ledger.undelivered(events):
            raise Failure(f"{len(lost)} accepted events were lost, such as {', '.join(lost[:5])}")
        for stream, its_events in sent.items():
            if not any(map(ledger.is_accepted, its_events)):
                raise Failure(f"no {stream} event was accepted, so this step shows nothing")

    def _keep_sending(self, stream: str, sent: list[str], stop: threading.Event) -> None:
        path, rate = STREAMS[stream]
        while not stop.wait(1 / rate):
            sent.append(self._send(stream, self._edge + path, self._login))

    def _send(self, stream: str, url: str, headers: dict[str, str], body: str = "hello") -> str:
        # If kubectl has ended, the event gets no answer, and the wait for that fails.
        with self._lock, suppress(BrokenPipeError):
            event = f"{stream}-{next(self._numbers)}"
            request = {"event": event, "url": url, "headers": headers, "body": body}
            print(json.dumps(request), file=self._requests, flush=True)
        return event


@contextmanager
def start_traffic(cluster: Cluster, image: str, domain: str) -> Iterator[Traffic]:
    password, ledger = secrets.token_hex(16), Ledger()
    manifests = Template((HERE / "peer.yaml").read_text()).substitute(
        image=json.dumps(image), password=password
    )
    cluster.kubectl("create", "--filename=-", stdin=manifests)
    cluster.kubectl("wait", "--for=condition=Ready", "pod/peer", "--timeout=300s")
    program = "exec", "--stdin", "peer", "--", "python3", "-c", (HERE / "peer.py").read_text()
    with cluster.following(ledger.note, *program) as kubectl:
        # With the final dot, no search domain can lead elsewhere once the Service is gone.
        edge = f"http://gateway.{cluster.namespace}.svc.{domain}."
        traffic = Traffic(edge, password, kubectl.stdin, ledger)
        # The producer asks its own subscriber, to show that both are running.
        traffic.ask("http://127.0.0.1:8888/", {})
        yield traffic
