"""Leader election on a Lease. Only this process's clock is trusted, so clocks may differ among nodes."""

import asyncio
import contextlib
import math
import secrets
import socket
from collections.abc import Callable
from datetime import UTC, datetime
from time import monotonic

from gateway.control.kube.api import Api, ApiError, Collection, Json
from gateway.telemetry.logs import log

LEASES = Collection("coordination.k8s.io/v1", "leases")


class Lease:
    """A candidate for leader. `run` takes the Lease when it is free and renews it; `held` is the result."""

    def __init__(
        self, api: Api, namespace: str, name: str, seconds: float, changed: Callable[[], None]
    ) -> None:
        self._api = api
        self._path = LEASES.path(namespace, name)
        self._blank: Json = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": {"name": name}}
        self._seconds = seconds
        self._changed = changed
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._held_until = 0.0
        self._seen: tuple[Json, float] = ({}, 0)

    @property
    def held(self) -> bool:
        return monotonic() < self._held_until

    async def run(self) -> None:
        was_held, last_problem = False, None
        while True:
            try:
                async with asyncio.timeout(self._seconds / 3):
                    await self._take_or_renew()
                last_problem = None
            except TimeoutError:
                if last_problem != 0:
                    log.warning("cannot use the Lease", problem="no answer from the API server in time")
                last_problem = 0
            except ApiError as error:
                # 409 is the race that another candidate won.
                if error.status not in (409, last_problem):
                    log.warning("cannot use the Lease", problem=str(error))
                last_problem = error.status
            if self.held != was_held:
                was_held = not was_held
                log.info("leading" if was_held else "no longer leading", identity=self._identity)
            await asyncio.sleep(self._seconds / (5 if was_held and last_problem is None else 15))

    async def release(self) -> None:
        """Give the Lease up, so that the next leader need not wait for it to run out."""
        self._held_until = 0
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(3):
                lease = await self._api.get(self._path)
                if lease.get("spec", {}).pop("holderIdentity", None) == self._identity:
                    await self._api.write("PUT", self._path, lease)

    async def _take_or_renew(self) -> None:
        started = monotonic()
        lease = await self._api.find(self._path) or self._blank
        spec = lease.get("spec", {})
        if spec != self._seen[0]:
            self._seen = spec, monotonic()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            self._held_until = 0
            unchanged_for = monotonic() - self._seen[1]
            if spec.get("holderIdentity") and unchanged_for < spec.get("leaseDurationSeconds", self._seconds):
                return
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        claim = {
            "holderIdentity": self._identity,
            "renewTime": now,
            "leaseDurationSeconds": math.ceil(self._seconds),
        }
        # The resource version in `lease` makes this fail if anyone wrote in between.
        await self._api.write("PUT", self._path, lease | {"spec": spec | claim})
        if not self.held:
            self._changed()
        # Other candidates wait the full duration, so this process stops leading before another starts.
        self._held_until = started + self._seconds * 2 / 3
