"""The subscribers at /TRIGGER, and the dead-letter sinks at /TRIGGER/dead.

An event counts only once it is answered with a 2xx.
"""

import asyncio
import contextlib
import re
import time
from typing import Literal

from loadtests.chaos.events import always_fails, gets_reply, reply_to
from loadtests.chaos.ledger import Ledger
from loadtests.chaos.triggers import TRIGGERS, Role, Trigger

Mood = Literal["well", "stalls", "resets", "fails"]

# So that every run has dead letters and parked events.
_SUBSCRIBER_REFUSES_EACH, _DEAD_LETTER_SINK_REFUSES_EACH = 500, 2500
# So that the next event of a key has one to overtake, also when no fault strikes.
_KEYED_FAILS_ONCE_EACH = 200
_ATTRIBUTE, _LENGTH = re.compile(r"\nce-(\w+): ([^\r]*)"), re.compile(r"\ncontent-length: (\d+)")
_EMPTY_RESPONSE = b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n"


class Subscriber:
    def __init__(self, ledger: Ledger, outage_seconds: float) -> None:
        self.mood: Mood = "well"
        self.stalled: set[str] = set()
        """The triggers whose subscriber stalls, whatever the mood."""
        self._ledger = ledger
        self._outage_seconds = outage_seconds
        self._down_since: dict[str, float] = {}
        self._failed_once: set[int] = set()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
                data = await reader.readexactly(int(_LENGTH.findall(head)[0]))
                name, _, rest = head.split(" ", 2)[1].removeprefix("/").partition("/")
                trigger = TRIGGERS[name]
                mood = self._mood_for(trigger)
                if mood == "stalls":
                    await reader.read()
                    return
                if mood == "resets":
                    writer.transport.abort()
                    return
                if mood == "fails":
                    writer.write(_EMPTY_RESPONSE % 503)
                else:
                    writer.write(self._take(trigger, dict(_ATTRIBUTE.findall(head)), data, rest == "dead"))

    def _mood_for(self, trigger: Trigger) -> Mood:
        """Return how this trigger's subscriber treats a request now."""
        if trigger.role is Role.OUTAGE:
            # The outage begins with the first request, so it always meets traffic.
            since = self._down_since.setdefault(trigger.name, time.monotonic())
            return "resets" if time.monotonic() - since < self._outage_seconds else "well"
        return "stalls" if trigger.name in self.stalled else self.mood

    def _take(self, trigger: Trigger, attributes: dict[str, str], data: bytes, is_dead_letter: bool) -> bytes:
        """Enter the event in the ledger unless it is one to refuse, and return the response."""
        number = int(attributes["id"])
        refuses_each = _DEAD_LETTER_SINK_REFUSES_EACH if is_dead_letter else _SUBSCRIBER_REFUSES_EACH
        if trigger.role is Role.MAIN and number % refuses_each == 0:
            return _EMPTY_RESPONSE % 400
        if trigger.role is Role.MIXED and always_fails(number):
            self._ledger.check_unaltered(trigger, attributes, data)
            return _EMPTY_RESPONSE % 500
        if (
            trigger.role is Role.KEYED
            and number % _KEYED_FAILS_ONCE_EACH == 0
            and number not in self._failed_once
        ):
            self._failed_once.add(number)
            return _EMPTY_RESPONSE % 500
        self._ledger.arrived(trigger, attributes, data, is_dead_letter)
        if trigger.name == trigger.broker and gets_reply(number) and not is_dead_letter:
            self._ledger.accounts[trigger.name].replied_to.add(number)
            return _response_with(*reply_to(number))
        return _EMPTY_RESPONSE % 202


def _response_with(attributes: dict[str, str], data: bytes) -> bytes:
    lines = "".join(f"Ce-{name}: {value}\r\n" for name, value in {"specversion": "1.0", **attributes}.items())
    head = f"HTTP/1.1 200 OK\r\n{lines}Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    return head.encode() + data
