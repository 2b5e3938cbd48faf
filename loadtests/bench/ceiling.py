"""A watch on the memory of the servers under test, so that a broker cannot exhaust the machine."""

import contextlib
import threading
from collections.abc import Iterator

import psutil

from loadtests.bench.servers import Server

# The memory limit of the chart's broker pods.
CEILING_MIB = 1536
_POLL_SECONDS = 0.01


class Watch:
    """Keeps the peak memory and descriptors of a server, and kills the server at the ceiling."""

    def __init__(self) -> None:
        self.peak_mib = 0.0
        self.peak_descriptors = 0

    @property
    def passed_ceiling(self) -> bool:
        return self.peak_mib > CEILING_MIB

    @contextlib.contextmanager
    def over(self, server: Server) -> Iterator[None]:
        """Watch this server until the block ends. The peaks of earlier servers are kept."""
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_POLL_SECONDS):
                self._look_at(server)

        thread = threading.Thread(target=poll)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._look_at(server)

    def _look_at(self, server: Server) -> None:
        # A process that has ended has no figures.
        with contextlib.suppress(OSError, IndexError, psutil.Error):
            self.peak_mib = max(self.peak_mib, server.peak_mb() * 1e6 / 2**20)
            if self.passed_ceiling:
                server.process.kill()
            self.peak_descriptors = max(self.peak_descriptors, server.descriptors())
