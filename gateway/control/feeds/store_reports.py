"""How each broker pod tells the controller whether its stores work.

A pod keeps one report in an annotation of a Lease that all broker pods share. That Lease is all that they may
write for it, and unlike a ConfigMap, nothing else in a cluster mounts it or acts on it.
"""

import asyncio
import base64
import contextlib
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic

import msgspec
from msgspec import Struct, structs

from gateway.broker.brokers import StoreHealth
from gateway.control.kube.api import Api, ApiError
from gateway.control.kube.informer import Name
from gateway.control.kube.lease import LEASES
from gateway.errors import on_one_line
from gateway.plan.model import BrokerPlan
from gateway.stores.inventory import place_of
from gateway.telemetry.logs import LogThrottle, log

ANNOTATION_PREFIX = "stores.cloudevents-gateway/"
RENEW_SECONDS = 10

_LOOK_SECONDS = 1
_LAST_WRITE_SECONDS = 2
# These two bound the writes that a flapping store causes, here and in its resource's status.
_RECOVERY_SECONDS = 10
_SAME_CAUSE_SECONDS = 30
_LONGEST_CAUSE = 300
_BYTES_FOR_CAUSES = 16_000
_NO_ROOM_FOR_THE_CAUSE = "too many stores fail to give each cause here; see the pod's status page"
# A server may repeat only the start of a long password.
_TELLTALE_LENGTH = 8


class StoreReport(Struct, frozen=True):
    """What one pod has found. It names a store by its `store_id`, and leaves out those not yet tried."""

    pod: str
    working: tuple[str, ...] = ()
    failing: dict[str, tuple[str, ...]] = {}
    """By cause."""
    is_last: bool = False
    """The pod is stopping, so this counts only until another pod has tried the same store."""
    written_at: str = ""
    """Makes each renewal differ from the last. Nobody compares it with a clock."""


def reports_lease(broker_plan_secret: Name) -> Name:
    namespace, name = broker_plan_secret
    return namespace, f"{name}-stores"


def store_id(plan: BrokerPlan) -> str:
    """Name a broker's store in twelve characters. It changes if the broker moves to another store."""
    # The place of a store that has no name on a server repeats the broker's.
    store = plan.name, *(part for part in place_of(plan) if part != plan.name)
    return base64.urlsafe_b64encode(hashlib.sha256(repr(store).encode()).digest()[:9]).decode()


async def write_reports(api: Api, lease: Name, reports: Mapping[str, str | None]) -> None:
    """Set these annotations, or remove those with None, and leave the others. Raises ApiError."""
    patch = {"metadata": {"annotations": reports}}
    await api.write("PATCH", LEASES.path(*lease), patch, "application/merge-patch+json")


@dataclass
class _Outage:
    cause: str
    cause_since: float
    last_seen: float


class ReportDrafter:
    """Turns the health of a pod's stores into its report. A failure shows at once, and a recovery later."""

    def __init__(self, pod: str) -> None:
        self._pod = pod
        self._outages: dict[str, _Outage] = {}

    def draft(self, stores: Iterable[StoreHealth], now: float) -> StoreReport:
        working, outages = [], {}
        for health in stores:
            name = store_id(health.plan)
            if outage := self._outage_of(name, health, now):
                outages[name] = outage
            elif health.was_tried:
                working.append(name)
        self._outages = outages
        return StoreReport(self._pod, tuple(sorted(working)), _by_cause(outages))

    def _outage_of(self, name: str, health: StoreHealth, now: float) -> _Outage | None:
        outage = self._outages.get(name)
        if health.problem is None:
            is_over = outage and health.was_tried and now - outage.last_seen >= _RECOVERY_SECONDS
            return None if is_over else outage
        cause = _fit_for_a_status(health.problem, health.plan)
        if outage is None or (cause != outage.cause and now - outage.cause_since >= _SAME_CAUSE_SECONDS):
            return _Outage(cause, now, now)
        outage.last_seen = now
        return outage


class StoreReporter:
    """Writes a pod's report when it changes, at most once a second, and renews it in between."""

    def __init__(self, api: Api, lease: Name, pod: str, health: Callable[[], Iterable[StoreHealth]]) -> None:
        self._api = api
        self._lease = lease
        self._health = health
        self._drafter = ReportDrafter(pod)
        # A pod's name may be too long for an annotation's. After a crash, its container gets the same one.
        self._annotation = ANNOTATION_PREFIX + hashlib.sha256(pod.encode()).hexdigest()[:16]
        self._written: StoreReport | None = None
        self._throttle = LogThrottle()

    async def run(self) -> None:
        written_at = -math.inf
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            report = self._drafter.draft(self._health(), monotonic())
            if report == self._written and monotonic() - written_at < RENEW_SECONDS:
                continue
            try:
                await self._write(report)
            except ApiError as error:
                if self._throttle.allows(error.status):
                    log.warning("cannot report on the stores", problem=str(error))
                await asyncio.sleep(RENEW_SECONDS / 2)
            else:
                self._written, written_at = report, monotonic()

    async def sign_off(self) -> None:
        """Mark the report as the last. Were it removed, every status would change twice in each rollout."""
        if self._written:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_LAST_WRITE_SECONDS):
                    await self._write(structs.replace(self._written, is_last=True))

    async def _write(self, report: StoreReport) -> None:
        text = msgspec.json.encode(structs.replace(report, written_at=datetime.now(UTC).isoformat())).decode()
        await write_reports(self._api, self._lease, {self._annotation: text})


def _by_cause(outages: Mapping[str, _Outage]) -> dict[str, tuple[str, ...]]:
    """Group the stores by cause. Once the causes have used their room, the other stores share one."""
    groups: dict[str, list[str]] = {}
    room = _BYTES_FOR_CAUSES
    for name, outage in sorted(outages.items()):
        cause = outage.cause
        if cause not in groups and (room := room - len(msgspec.json.encode(cause))) < 0:
            cause = _NO_ROOM_FOR_THE_CAUSE
        groups.setdefault(cause, []).append(name)
    return {cause: tuple(names) for cause, names in groups.items()}


def _fit_for_a_status(problem: str, plan: BrokerPlan) -> str:
    """Make a store's error one short line, which ends before any password that the server repeats."""
    cause = on_one_line(problem)
    for password in _passwords_in(msgspec.to_builtins(plan.store)):
        telltale = on_one_line(password)[:_TELLTALE_LENGTH]
        if telltale and telltale in cause:
            cause = f"{cause.partition(telltale)[0]}[the rest may hold a password]"
    return cause[:_LONGEST_CAUSE]


def _passwords_in(settings: object) -> Iterator[str]:
    if isinstance(settings, dict):
        for key, value in settings.items():
            if key.endswith("password") and isinstance(value, str):
                yield value
            yield from _passwords_in(value)
