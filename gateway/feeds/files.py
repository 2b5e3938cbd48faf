"""Plans from manifest files, made again whenever the files change.

The files are polled. That sees a symlink swap, a replaced folder and a network mount alike,
where file-system events miss some of them.
"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from gateway.errors import ConfigError
from gateway.feeds.feed import Feed, Stale
from gateway.feeds.listing import Listing, list_files
from gateway.feeds.manifests import ManifestReader
from gateway.plan.model import Plan
from gateway.plan.resolve import Resolution, resolve
from gateway.plan.settings import Settings
from gateway.plan.status import Status
from gateway.telemetry.logs import log

_POLL_SECONDS = 0.2
# `kubectl get > file` and some editors leave a file empty or absent for a moment.
_POLLS_TO_BELIEVE_A_LOSS = 5


class FileFeed:
    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self._paths = paths
        self._settings = settings
        self._reader = ManifestReader()
        self._listing: Listing = {}
        self._reported: set[str | Status] = set()

    def load(self) -> tuple[Resolution, list[str]]:
        """The resolution, and notes on what was skipped. Raises ConfigError."""
        self._listing = list_files(self._paths)
        catalog, notes = self._reader.read(self._listing)
        return resolve(catalog, self._settings), notes

    def start(self) -> Feed:
        """Raises ConfigError at once, unless the files hold something that can be served."""
        resolution, notes = self.load()
        if not any(source.can_serve for source in resolution.plan.sources):
            problems = [f"{s.key}: {problem.message}" for s in resolution.statuses for problem in s.problems]
            raise ConfigError(
                "Nothing can be served.", *(problems or [*notes, "The files hold no CloudEventsSource."])
            )
        return self._follow(self._report(resolution, notes))

    async def _follow(self, first: Plan) -> Feed:
        yield first
        interrupted = False
        while True:
            listing = await self._settled(even_unchanged=interrupted)
            try:
                resolution, notes = await asyncio.to_thread(self.load)
            except ConfigError as error:
                interrupted = False
                yield Stale(error.args)
                continue
            # A file that changed under the read may be a part only, such as one without its credentials.
            interrupted = await asyncio.to_thread(list_files, self._paths) != listing
            if not interrupted:
                yield self._report(resolution, notes)

    async def _settled(self, even_unchanged: bool) -> Listing:
        """Wait until the files differ from those loaded, and have stopped changing."""
        listing, steady_polls = self._listing, 0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, listing = listing, await asyncio.to_thread(list_files, self._paths)
            steady_polls = steady_polls + 1 if listing == before else 0
            lost = _with_content(self._listing) - _with_content(listing)
            if (even_unchanged or listing != self._listing) and steady_polls >= (
                _POLLS_TO_BELIEVE_A_LOSS if lost else 1
            ):
                return listing

    def _report(self, resolution: Resolution, notes: list[str]) -> Plan:
        """Log only what is new since the last Plan."""
        for note in notes:
            if note not in self._reported:
                log.info("not loaded", note=note)
        for status in resolution.statuses:
            if status not in self._reported:
                _log_status(status)
        self._reported = {*notes, *resolution.statuses}
        return resolution.plan


def _with_content(listing: Listing) -> set[Path]:
    return {path for path, stamp in listing.items() if stamp and stamp.size}


def _log_status(status: Status) -> None:
    resource = str(status.key)
    if status.ready:
        log.info("resource ready", resource=resource, url=status.url, sink=status.sink_url)
    for problem in status.problems:
        log.error("resource not ready", resource=resource, reason=problem.reason, fix=problem.message)
    for note in status.notes:
        log.warning("resource notice", resource=resource, note=note)
