"""Keeps the reserved Kafka names and the triggers' owners in a Secret of their own.

Stores outlast an uninstall, so this record has to as well. The Plan's Secret holds credentials, and goes
with the release.
"""

from collections.abc import Callable

from gateway.control.kube.api import Api, ApiError
from gateway.control.kube.informer import Name
from gateway.control.kube.watched_secret import WatchedSecret
from gateway.control.resolver.names.holdings import Reservations
from gateway.errors import ConfigError


class ReservedNamesSecret:
    """Reads and writes the record. The caller must run `informer`. The first reservation makes the Secret.

    It remembers every name that was stored, and so repairs a Secret that is deleted or set back.
    """

    def __init__(self, api: Api, broker_plan: Name, changed: Callable[[], None]) -> None:
        name = broker_plan[0], f"{broker_plan[1]}-reserved-names"
        self._secret = WatchedSecret(api, name, "reserved-names.json", bytes, changed)
        self._where = "Secret {}/{}".format(*name)
        self._remembered = Reservations()
        self.informer = self._secret.informer

    def read(self) -> Reservations:
        """Return the reserved names. If the Secret cannot be read, they come with the problem."""
        if error := self.informer.error:
            return self._with_problem(f"cannot be watched: {error}")
        if stored := self._secret.value:
            try:
                # With no new name, `with_names` only keeps the record within its size.
                self._remembered = Reservations.decode(stored).joined_with(self._remembered).with_names({})
            except ConfigError as error:
                return self._with_problem(f"is unusable. {error} Restore or delete it.")
        return self._remembered

    async def save(self, wanted: Reservations) -> Reservations:
        """Store the names and return them, or else return the earlier ones with the problem.

        Raises ApiError if another leader has written.
        """
        encoded = wanted.encode()
        if encoded != (self._secret.value or Reservations().encode()):
            try:
                await self._secret.write(encoded, encoded)
            except ApiError as error:
                if error.status == 409:
                    raise
                self._remembered = self._remembered.with_owners(wanted.owners)
                return self._with_problem(f"cannot be written: {error}")
        self._remembered = wanted
        return wanted

    def _with_problem(self, problem: str) -> Reservations:
        return self._remembered.with_problem(f"The {self._where} {problem}")
