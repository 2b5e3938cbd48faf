"""The event loop of a command that runs until it is told to stop."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Awaitable, Callable

import uvloop

from gateway.errors import ConfigError
from gateway.telemetry.logs import log


def run_until_signal(
    main: Callable[[asyncio.Event], Awaitable[None]],
    reload: Callable[[], None] = lambda: None,
    *,
    ends_with_its_terminal: bool = False,
) -> None:
    """Run `main` with an event that SIGTERM or SIGINT sets. A second signal ends the process at once.

    SIGHUP calls `reload`. With `ends_with_its_terminal` it sets the event instead, except under nohup.
    """
    # The loop takes the GIL anew for each callback, and would wait 5 ms each time for a thread that
    # parses YAML or runs a hash written in Python.
    sys.setswitchinterval(0.0001)
    # Modules are never freed, so the garbage collector can skip them. Requests make few reference cycles.
    gc.freeze()
    gc.set_threshold(10_000)

    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_signal(number: int) -> None:
            if stop.is_set():
                os._exit(128 + number)
            stop.set()

        def on_hangup() -> None:
            log.info("reloading")
            reload()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, on_signal, number)
        if not ends_with_its_terminal:
            loop.add_signal_handler(signal.SIGHUP, on_hangup)
        elif signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            loop.add_signal_handler(signal.SIGHUP, stop.set)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        await main(stop)
        # The loop takes its handlers with it.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])

    try:
        uvloop.run(run())
    except* ConfigError as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
