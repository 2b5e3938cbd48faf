"""Loads and saves the resolver's `Holdings` in a cluster.

Most of them follow from the published Plans. The reserved names have a Secret of their own, because they must
outlast an uninstall, as the stores do. The Plans' Secrets hold credentials, and go with the release.
"""

from collections.abc import Callable
from dataclasses import replace

from gateway.control.kube.api import Api, ApiError
from gateway.control.kube.informer import Name
from gateway.control.kube.watched_secret import WatchedSecret
from gateway.control.resolver.names import stored
from gateway.control.resolver.names.holdings import Holdings
from gateway.errors import ConfigError


class HoldingsSecret:
    """Keeps the reserved names in a Secret, made by the first of them. The caller must run `informer`.

    It remembers every name that was stored, and so repairs a Secret that is deleted or set back.
    """

    def __init__(self, api: Api, broker_plan: Name, changed: Callable[[], None]) -> None:
        name = broker_plan[0], f"{broker_plan[1]}-reserved-names"
        self._secret = WatchedSecret(api, name, stored.RESERVED_NAMES, bytes, changed)
        self._where = "Secret {}/{}".format(*name)
        self._remembered = Holdings()
        self.informer = self._secret.informer

    def load(self, published: Holdings) -> Holdings:
        """Add the reservations and owners to what the Plans tell, with the problem if there is one."""
        problem = None
        if error := self.informer.error:
            problem = f"The {self._where} cannot be watched: {error}"
        elif data := self._secret.value:
            try:
                joined = self._remembered.with_stored(stored.decode_reserved_names(data))
            except ConfigError as error:
                problem = f"The {self._where} is unusable. {error} Restore or delete it."
            else:
                # With no new name, this only keeps the record within its size.
                self._remembered = joined.with_reservations({})
        known = self._remembered
        return replace(published, reservations=known.reservations, owners=known.owners, problem=problem)

    async def save(self, before: Holdings, after: Holdings) -> Holdings:
        """Store `after` and return it, or else return `before` with the problem.

        Raises ApiError if another leader has written.
        """
        data = stored.encode_reserved_names(after)
        if data != (self._secret.value or stored.encode_reserved_names(Holdings())):
            try:
                await self._secret.write(data, data)
            except ApiError as error:
                if error.status == 409:
                    raise
                self._remembered = before.with_owners(after.owners)
                return replace(self._remembered, problem=f"The {self._where} cannot be written: {error}")
        self._remembered = after
        return after
