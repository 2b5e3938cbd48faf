"""The program of a worker process, and the messages between it and the gateway.

The gateway sends one expression with a few documents, and waits for the outcomes. The worker may answer only
the first few, but always answers one, or dies.
"""

import fcntl
import gc
import os
import re
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec import Struct

from gateway.transform.errors import OUT_OF_MEMORY, EvaluationFailed

READY = b"\0ready\0"
LENGTH_BYTES = 4
OUT_OF_TIME = signal.SIGPROF
"""The signal by which the kernel ends a worker that Python could not interrupt."""
_MIB = 2**20
_GRACE_SECONDS = 0.1
_PARSING_SECONDS = 2
_SECONDS_OF_A_TURN = 0.003


class Allowance(Struct, frozen=True):
    """What one evaluation may use."""

    seconds: float
    """Of CPU time, so that a busy machine fails nothing."""
    memory_mib: int
    """Beyond what the worker has when it starts."""
    document_bytes: int
    """The size of the input, and of the result."""

    def out_of_time(self) -> "NoResult":
        return NoResult(f"it took more than the limit of {self.seconds:g} s of CPU time", needs_more=True)

    def out_of_memory(self) -> "NoResult":
        return NoResult(f"it needed more than the limit of {self.memory_mib} MiB of memory", needs_more=True)

    def too_large(self, name: str) -> "NoResult":
        limit = f"{self.document_bytes / _MIB:g} MiB"
        return NoResult(f"the {name} is larger than the limit of {limit}", needs_more=True)


class NoResult(Struct):
    message: str
    excerpt: str = ""
    needs_more: bool = False
    """Whether it might succeed with a larger allowance."""


class WorkOrder(Struct, array_like=True):
    expression: str
    documents: list[bytes]


class Answer(Struct, array_like=True):
    outcomes: list[bytes | NoResult]
    seconds: float


def framed(message: WorkOrder | Answer) -> bytearray:
    """Return the message with its length before it."""
    frame = bytearray()
    _ENCODER.encode_into(message, frame, LENGTH_BYTES)
    frame[:LENGTH_BYTES] = (len(frame) - LENGTH_BYTES).to_bytes(LENGTH_BYTES)
    return frame


_ENCODER = msgspec.msgpack.Encoder()


class _TimeIsUp(BaseException):
    """It is no Exception, since the library catches those."""


def main() -> None:
    """Serve the socket that is standard output, until the gateway closes it."""
    # A service manager signals every process, but the gateway needs its workers while it drains.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # Imported before the worker loses its files, and not by the gateway.
    import gateway.transform.evaluation  # noqa: F401

    allowance = msgspec.json.decode(sys.argv[1], type=Allowance)
    orders, answers = os.fdopen(os.dup(1), "rb"), os.fdopen(os.dup(1), "wb")
    decoder = msgspec.msgpack.Decoder(WorkOrder)
    _confine(allowance)
    # An orderly exit would close the socket first, and the gateway would then kill it and lose the status.
    sys.excepthook = lambda *_: os._exit(1)
    answers.write(READY)
    answers.flush()
    while length := int.from_bytes(orders.read(LENGTH_BYTES)):
        answer = _answer(decoder.decode(orders.read(length)), allowance)
        if answer.seconds > 2 * _SECONDS_OF_A_TURN:
            # What a long evaluation left behind must not count against the next.
            re.purge()
            gc.collect()
        answers.write(framed(answer))
        answers.flush()
        del answer


def _confine(allowance: Allowance) -> None:
    for number in (OUT_OF_TIME, signal.SIGIO):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGVTALRM, _interrupt)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    limits = dict.fromkeys(
        (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC, resource.RLIMIT_NOFILE), 0
    )
    if sys.platform == "linux":
        # Nothing is written to standard input, so its SIGIO means that the gateway has gone.
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limits[resource.RLIMIT_AS] = pages * resource.getpagesize() + allowance.memory_mib * _MIB
    # The library prints some of its errors.
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    for kind, limit in limits.items():
        # It fails only where a lower limit is in force.
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    gc.freeze()


def _interrupt(*_: object) -> NoReturn:
    raise _TimeIsUp


def _answer(order: WorkOrder, allowance: Allowance) -> Answer:
    # While a CPU timer is set, Linux advances the clock of the process only at its ticks.
    began = time.thread_time()
    outcomes: list[bytes | NoResult] = []
    try:
        failure, lacks_memory = _evaluate_some(order, allowance, outcomes), False
    except OUT_OF_MEMORY:
        lacks_memory = True
    if lacks_memory:
        # Until this, anything may fail for lack of memory, as stopping the timers may have.
        gc.collect()
        _stop_the_timers()
        failure = allowance.out_of_memory()
    # Only the first document had the whole allowance, so any other is left for the next turn.
    if failure and not outcomes:
        outcomes.append(failure)
    return Answer(outcomes, time.thread_time() - began)


def _evaluate_some(
    order: WorkOrder, allowance: Allowance, outcomes: list[bytes | NoResult]
) -> NoResult | None:
    """Add the outcomes of the first few documents, and return the failure that cut the turn short."""
    from gateway.transform.evaluation import compiled, evaluate
    from gateway.transform.json_values import TooLarge

    try:
        try:
            # Parsing is bounded by the expression's size, and is not repeated.
            signal.setitimer(signal.ITIMER_PROF, _PARSING_SECONDS)
            tree = compiled(order.expression)
            signal.setitimer(signal.ITIMER_PROF, allowance.seconds * 1.25 + _GRACE_SECONDS)
            signal.setitimer(signal.ITIMER_VIRTUAL, allowance.seconds)
            room, ends = allowance.document_bytes, time.thread_time() + _SECONDS_OF_A_TURN
            for document in order.documents:
                try:
                    output = evaluate(order.expression, tree, document, room)
                    room -= len(output)
                    outcomes.append(output)
                except EvaluationFailed as error:
                    outcomes.append(NoResult(str(error), error.excerpt))
                if time.thread_time() > ends:
                    break
        finally:
            _stop_the_timers()
    except EvaluationFailed as error:
        return NoResult(str(error))
    except _TimeIsUp:
        return allowance.out_of_time()
    except TooLarge:
        return allowance.too_large("result")
    return None


def _stop_the_timers() -> None:
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
