"""The subscriber and the dead-letter sink. An event counts only once it is answered with a 2xx."""

import asyncio
import contextlib
import re
from typing import Literal

from loadtests.chaos.ledger import Ledger

Mood = Literal["well", "stalls", "resets", "fails"]

# So that every run has dead letters and parked events.
_SUBSCRIBER_REFUSES_EACH, _DEAD_LETTER_SINK_REFUSES_EACH = 500, 2500
_ID, _LENGTH = re.compile(rb"\nce-id: (\d+)"), re.compile(rb"\ncontent-length: (\d+)")


class Subscriber:
    def __init__(self, ledger: Ledger) -> None:
        self.mood: Mood = "well"
        self._ledger = ledger

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                data = await reader.readexactly(int(_LENGTH.findall(head)[0]))
                if self.mood == "stalls":
                    await reader.read()
                    return
                if self.mood == "resets":
                    writer.transport.abort()
                    return
                status = self._take(head.startswith(b"POST /dead"), int(_ID.findall(head)[0]), data)
                writer.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)

    def _take(self, is_dead_letter: bool, number: int, data: bytes) -> int:
        if self.mood == "fails":
            return 503
        if number % (_DEAD_LETTER_SINK_REFUSES_EACH if is_dead_letter else _SUBSCRIBER_REFUSES_EACH) == 0:
            return 400
        ledger = self._ledger
        ledger.arrived(ledger.dead_lettered if is_dead_letter else ledger.delivered, number, data)
        return 202
