"""Keeps the reserved Kafka names in a Secret of their own.

Topics outlast an uninstall, so this record has to as well. The Plan's Secret holds credentials, and goes
with the release.
"""

from collections.abc import Callable

from gateway.errors import ConfigError
from gateway.kube.api import Api, ApiError
from gateway.kube.informer import Name
from gateway.kube.watched_secret import WatchedSecret
from gateway.resolver.reservations import Reservations
from gateway.telemetry.logs import LogThrottle, log


class ReservedNamesSecret:
    """Reads and writes the record. The caller must run `informer`. The first reservation makes the Secret."""

    def __init__(self, api: Api, broker_plan: Name, changed: Callable[[], None]) -> None:
        namespace, plan_name = broker_plan
        self._secret = WatchedSecret(
            api, (namespace, f"{plan_name}-reserved-names"), "reserved-names.json", bytes, changed
        )
        self._throttle = LogThrottle()
        self.informer = self._secret.informer

    def read(self) -> Reservations | None:
        if stored := self._secret.value:
            try:
                return Reservations.decode(stored)
            except ConfigError as error:
                if self._throttle.allows("damaged"):
                    log.error("starting a new record of reserved names", problem=str(error))
        return None

    async def save(self, reservations: Reservations) -> None:
        """Write the record, unless it is empty or is there already. Raises ApiError."""
        if reservations == Reservations():
            return
        if error := self.informer.error:
            # The names were handed out without the record, which may give them to another namespace.
            raise ApiError(error.status, str(error))
        if (encoded := reservations.encode()) != self._secret.value:
            await self._secret.write(encoded, encoded)
