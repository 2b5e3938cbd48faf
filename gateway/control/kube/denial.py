"""Tells a deliberate denial of access from a passing one."""

from gateway.control.kube.api import ApiError

# An API server that is starting denies everyone for a moment, until it has loaded its roles.
_SECONDS_UNTIL_DELIBERATE = 10.0


class Denial:
    """Tracks the results of a repeated request, to tell a deliberate 403 from a temporary one."""

    def __init__(self) -> None:
        self.is_deliberate = False
        """Whether every attempt for the last ten seconds has got 403."""
        self._since: float | None = None

    def record(self, error: ApiError | None, now: float) -> None:
        if error is None or error.status != 403:
            self._since = None
        elif self._since is None:
            self._since = now
        self.is_deliberate = self._since is not None and now - self._since >= _SECONDS_UNTIL_DELIBERATE
