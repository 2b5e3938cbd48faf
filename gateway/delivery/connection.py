"""One HTTP/1.1 connection to a sink, with one request at a time.

The invariant: an answer goes only to the request that caused it. Whatever casts doubt on that
(bytes while idle, a second answer, a cancelled request, an answer before the body is out) closes it.
"""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any

import httptools
from msgspec import Struct

MAX_ANSWER_BYTES = 64 * 1024
# A name that moves is looked up again within this time.
LIFETIME_SECONDS = 60


class Answer(Struct, gc=False):
    status: int = 0
    retry_after: bytes | None = None


class NoAnswer(ConnectionError):
    """The connection ended before the first byte of an answer."""


class BadAnswer(Exception):
    pass


class SinkConnection(asyncio.Protocol):
    _transport: Any

    def __init__(self, on_lost: Callable[["SinkConnection"], None]) -> None:
        self.reusable = True
        self.expires = monotonic() + LIFETIME_SECONDS
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._parser: Any = httptools.HttpResponseParser(self)
        self._waiter: asyncio.Future[Answer] | None = None
        self._answer = Answer()
        self._received = 0
        self._complete = self._sending = False
        self._deadline = self._timer_due = self.expires
        self._timer: asyncio.TimerHandle | None = None

    def post(self, head: bytes, body: bytes, deadline: float) -> asyncio.Future[Answer]:
        self._waiter = waiter = self._loop.create_future()
        self._answer, self._received, self._complete = Answer(), 0, False
        self._deadline = deadline
        if deadline < self._timer_due:
            self._set_timer(deadline)
        if self._transport.is_closing():
            waiter.set_exception(NoAnswer("the connection was closed"))
        else:
            self._transport.writelines((head, body))
        return waiter

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    # Callbacks of asyncio.

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        # With these limits, writing counts as paused for as long as any of the request is unsent.
        transport.set_write_buffer_limits(high=1, low=0)
        self._set_timer(self.expires)

    def pause_writing(self) -> None:
        self._sending = True

    def resume_writing(self) -> None:
        self._sending = False
        if self._complete:
            self._finish()

    def data_received(self, data: bytes) -> None:
        if self._waiter is None or self._complete:
            self.close()
            return
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._break_off(BadAnswer(f"its answer is not valid HTTP/1.1 ({error})"))
            return
        if self._sending and self._answer.status >= 300:
            self._break_off(BadAnswer("it answered before the request was sent"))
        elif self._complete:
            # An early success counts once the body is out: until then the sink cannot have the event.
            if not self._sending:
                self._finish()
        elif self._received > MAX_ANSWER_BYTES:
            self._break_off(BadAnswer(f"its answer has over {MAX_ANSWER_BYTES} bytes of headers"))

    def eof_received(self) -> None:
        self._ended()

    def connection_lost(self, _error: Exception | None) -> None:
        self._ended()
        if self._timer:
            self._timer.cancel()
        self._parser = None
        self._on_lost(self)

    # Callbacks of httptools.

    def on_message_begin(self) -> None:
        if self._complete:
            raise BadAnswer("two answers to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) == 11 and name.lower() == b"retry-after":
            self._answer.retry_after = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._answer.status = status

    def on_message_complete(self) -> None:
        if self._answer.status:
            self._complete = True
            if not self._parser.should_keep_alive():
                self.reusable = False

    def _finish(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(self._answer)

    def _ended(self) -> None:
        if self._received:
            self._break_off(BadAnswer("it closed the connection in the middle of the exchange"))
        else:
            self._break_off(NoAnswer("it closed the connection without an answer"))

    def _break_off(self, error: Exception) -> None:
        """Close. The status decides a request, so one that has a status needs no more of the answer."""
        status = self._answer.status
        if status >= 300 or (status and not self._sending):
            self._finish()
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_exception(error)
        self.close()

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due = due
        self._timer = self._loop.call_later(max(due - monotonic(), 0.001), self._check_time)

    def _check_time(self) -> None:
        """A timer that follows the deadline lazily is far cheaper than one for each request."""
        due = self.expires if self._waiter is None else self._deadline
        if monotonic() < due:
            self._set_timer(due)
        else:
            self._break_off(TimeoutError())
