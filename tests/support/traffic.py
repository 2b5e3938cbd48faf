"""Producers that keep sending while a test changes something."""

import itertools
import threading
import time
from collections import Counter
from contextlib import contextmanager

from tests.support.waiting import eventually
from tests.support.wire import BINARY, Wire


class Traffic:
    def __init__(self):
        self.statuses = {}
        self.broken_connections = []

    @property
    def accepted(self):
        return {event for event, status in self.statuses.copy().items() if status < 300}

    @property
    def failures(self):
        refusals = Counter(status for status in self.statuses.copy().values() if status >= 300)
        return refusals + Counter(self.broken_connections)

    def flows(self, events=20):
        """Wait until this many more events have been accepted."""
        wanted = len(self.accepted) + events
        eventually(lambda: len(self.accepted) >= wanted)


@contextmanager
def steady_traffic(port, path="/", producers=4, pause=0.002, prefix="", **how):
    traffic, numbers, stop = Traffic(), itertools.count(), threading.Event()
    give_up = time.monotonic() + 380

    def use_one_connection():
        with Wire(port) as wire:
            while not stop.wait(pause) and time.monotonic() < give_up:
                event = f"{prefix}{next(numbers)}"
                answer = wire.post(path, BINARY | {"ce-id": event}, **how)
                traffic.statuses[event] = answer.status
                if answer.headers["connection"] == "close":
                    return

    def produce():
        while not stop.wait(0.02) and time.monotonic() < give_up:
            try:
                use_one_connection()
            except (OSError, IndexError) as error:
                traffic.broken_connections.append(type(error).__name__)

    threads = [threading.Thread(target=produce) for _ in range(producers)]
    for thread in threads:
        thread.start()
    try:
        traffic.flows()
        yield traffic
    finally:
        stop.set()
        for thread in threads:
            thread.join()
