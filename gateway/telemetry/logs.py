"""Log lines on standard error: JSON, or readable on a terminal.

Nearly every package imports this module, and structlog is slow to import. So that waits for the first use.
"""

import logging
import os
import stat
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, cast

from gateway.telemetry.line_writer import LineWriter
from gateway.telemetry.series import CounterSeries

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger

_STANDARD_ERROR = 2


class _LazyLogger:
    def __getattr__(self, name: str) -> Any:
        import structlog

        return getattr(structlog.stdlib.get_logger("gateway"), name)


log = cast("BoundLogger", _LazyLogger())
dropped_lines = CounterSeries()


class _StandardError(logging.Handler):
    """Writes each record without waiting for a reader, who may have stalled."""

    def __init__(self) -> None:
        super().__init__()
        # A file has no reader to wait for, and then even a process that is killed has written every line.
        is_file = stat.S_ISREG(os.fstat(_STANDARD_ERROR).st_mode)
        self._queued = None if is_file else LineWriter(_STANDARD_ERROR, dropped_lines)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            if self._queued:
                self._queued.write(line)
            else:
                os.write(_STANDARD_ERROR, line)
        except Exception:
            dropped_lines.value += 1

    def close(self) -> None:
        if self._queued:
            self._queued.close()
        super().close()


def configure(level: str, style: str) -> None:
    """Send all logging to standard error. `style` is json, text, or auto for text on a terminal."""
    import structlog

    readable = style == "text" or (style == "auto" and os.isatty(_STANDARD_ERROR))
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if readable:
        # repr() keeps a line break or an escape sequence in a value from reaching the terminal.
        renderer = structlog.dev.ConsoleRenderer(
            colors=os.isatty(_STANDARD_ERROR),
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
    handler = _StandardError()
    handler.setFormatter(formatter(renderer, foreign_pre_chain=stamps))
    # Libraries stay at warnings: their debug lines show requests, with the credentials in them.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    set_level(level)


def set_level(level: str) -> None:
    logging.getLogger("gateway").setLevel(level.upper())


class LogThrottle:
    """Limits repeated log lines to the first few for each key in every window of time."""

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
