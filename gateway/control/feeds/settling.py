"""Decides when changed files are ready to be read.

A file that is still being written may be valid without its credentials.
"""

from pathlib import Path

from gateway.control.feeds.listing import Listing

# `kubectl get > file` and some editors leave a file empty or absent for a moment.
_POLLS_TO_BELIEVE_A_LOSS = 5
_POLLS_TO_WAIT_FOR_BUSY_FILES = 7
_POLLS_TO_REPORT_A_BUSY_FILE = 25


class SettlingFiles:
    """Compares each listing with the one before it, and with the one that was loaded."""

    def __init__(self, loaded: Listing) -> None:
        self._loaded = loaded
        self._last = loaded
        self._steady_polls: dict[Path, int] = {}
        self._changed_polls = 0
        self._busy_polls: dict[Path, int] = {}

    @property
    def unsettled(self) -> list[Path]:
        """The files that have been changing for so long that the operator should hear of it."""
        return sorted(
            path for path, polls in self._busy_polls.items() if polls >= _POLLS_TO_REPORT_A_BUSY_FILE
        )

    def was_loaded(self, loaded: Listing) -> None:
        self._loaded = loaded
        self._changed_polls = 0

    def poll(self, listing: Listing) -> Listing | None:
        """Return the listing to load, or None to go on waiting."""
        self._steady_polls = {
            path: self._steady_polls.get(path, 0) + 1 if _is_same(path, listing, self._last) else 0
            for path in listing | self._last | self._loaded
        }
        self._last = listing
        self._changed_polls = self._changed_polls + 1 if listing != self._loaded else 0
        busy = {path for path in self._steady_polls if not self._has_settled(path)}
        self._busy_polls = {path: self._busy_polls.get(path, 0) + 1 for path in busy}
        # Files that change together are loaded together. But one that never stops changing must not hold up
        # a revocation in another.
        if busy and self._changed_polls < _POLLS_TO_WAIT_FOR_BUSY_FILES:
            return None
        versions = {path: self._loaded if path in busy else listing for path in self._steady_polls}
        settled = {path: version[path] for path, version in versions.items() if path in version}
        return None if settled == self._loaded else settled

    def _has_settled(self, path: Path) -> bool:
        is_lost = _has_content(path, self._loaded) and not _has_content(path, self._last)
        return self._steady_polls[path] >= (_POLLS_TO_BELIEVE_A_LOSS if is_lost else 1)


def _is_same(path: Path, one: Listing, other: Listing) -> bool:
    return (path in one, one.get(path)) == (path in other, other.get(path))


def _has_content(path: Path, listing: Listing) -> bool:
    stamp = listing.get(path)
    return bool(stamp and stamp.size)
