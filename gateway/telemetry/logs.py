"""Log lines on standard error: JSON, or readable on a terminal."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Hashable

import structlog

log: structlog.stdlib.BoundLogger = structlog.stdlib.get_logger("gateway")


def configure(level: str, style: str) -> None:
    readable = style == "text" or (style == "auto" and sys.stderr.isatty())
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if readable:
        # repr() keeps a line break or an escape sequence in a value from reaching the terminal.
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            sort_keys=False,
            exception_formatter=structlog.dev.plain_traceback,
        )
    stamps: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if readable else "iso", utc=not readable),
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter(renderer, foreign_pre_chain=stamps))
    # Libraries stay at warnings: their debug lines show requests, with the credentials in them.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    set_level(level)


def set_level(level: str) -> None:
    logging.getLogger("gateway").setLevel(level.upper())


class LogThrottle:
    """Lets the first few lines of each kind through in every window. Keys come from a bounded set."""

    WINDOW_SECONDS = 10
    LINES_PER_KEY = 3
    LINES_IN_ALL = 100

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._window_ends = 0.0
        self._written: Counter[Hashable] = Counter()
        self._written_in_all = 0

    def allows(self, key: Hashable) -> bool:
        now = self._clock()
        if now >= self._window_ends:
            self._window_ends = now + self.WINDOW_SECONDS
            self._written.clear()
            self._written_in_all = 0
        if self._written_in_all >= self.LINES_IN_ALL or self._written[key] >= self.LINES_PER_KEY:
            return False
        self._written[key] += 1
        self._written_in_all += 1
        return True
