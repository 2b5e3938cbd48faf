"""Records the health of one broker's store, and the events that it lost, in the metrics and the log."""

from collections.abc import Collection, Mapping, Sequence
from time import monotonic

from gateway.telemetry.activity import Throughput
from gateway.telemetry.facts import EventName, Outcome, Step
from gateway.telemetry.logs import log
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.trigger_recorder import TriggerRecorder, TriggerState

_MOST_NAMED = 20
_LOSS_IS_SHOWN_SECONDS = 3600


class BrokerRecorder:
    """Is told what happens to one store. Only the status page reads its fields."""

    def __init__(self, label: str, telemetry: Telemetry) -> None:
        self.label = label
        self.stored = Throughput()
        """The events that this instance has put in the store, whichever way they came."""
        self.store_problem: str | None = None
        self.warnings: Sequence[str] = ()
        self.backed_up: list[str] = []
        """The triggers that fill the store, while it is full."""
        self.removed: dict[str, tuple[int, int]] = {}
        """The removed triggers that still have events, with the backlog and parked events last logged."""
        self._pinned_by: set[str] = set()
        self._last_loss: tuple[float, int, str] | None = None
        self._telemetry = telemetry
        self._metrics = telemetry.metrics
        self._throttle = telemetry.throttle
        self._triggers: dict[str, TriggerRecorder] = {}
        self._metrics.lost_events.labels(label)

    @property
    def recent_loss(self) -> tuple[int, str] | None:
        """The number of events in the latest run of losses, and its last cause, for an hour after it."""
        loss = self._last_loss
        return loss[1:] if loss and monotonic() - loss[0] < _LOSS_IS_SHOWN_SECONDS else None

    def trigger(self, name: str) -> TriggerRecorder:
        if name not in self._triggers:
            self._triggers[name] = TriggerRecorder(self.label, name, self._telemetry)
        return self._triggers[name]

    def unmatched(self, event: EventName) -> None:
        self._telemetry.record_step(Step(event, self.label, None, Outcome.UNMATCHED))

    def measured(self, states: Mapping[str, TriggerState]) -> None:
        """Show these triggers in the metrics, and no others."""
        for name in self._triggers.keys() - states.keys():
            del self._triggers[name]
            self._metrics.forget(broker=self.label, trigger=name)
        for name, state in states.items():
            self.trigger(name).measured(state)
        self._log_removed({name: state for name, state in states.items() if state.is_removed})
        backed_up = sorted(name for name, state in states.items() if state.is_backed_up)
        if backed_up and backed_up != self.backed_up and self._throttle.allows((self.label, "full")):
            log.error("store is full", broker=self.label, triggers=backed_up[:_MOST_NAMED])
        self.backed_up = backed_up

    def relabel(self, label: str) -> None:
        """Show the store under another name from now on, as when it becomes a former store."""
        if label != self.label:
            self._metrics.forget(broker=self.label)
            self.label, self._triggers, self.removed, self.backed_up = label, {}, {}, []
            self._metrics.lost_events.labels(label)

    def closed(self, name: str, labels_in_use: Collection[str]) -> None:
        """Remove the metrics under the store's label and its broker's name, unless they are still in use."""
        for label in {name, self.label}.difference(labels_in_use):
            self._metrics.forget(broker=label)

    def _log_removed(self, states: Mapping[str, TriggerState]) -> None:
        """Log each removed trigger, and again if its counts grow: a first measurement can miss events."""
        self.removed = {name: counts for name, counts in self.removed.items() if name in states}
        for name, state in states.items():
            logged = self.removed.get(name)
            has_grown = logged and (state.backlog > logged[0] or state.parked > logged[1])
            if not logged or (has_grown and self._throttle.allows((self.label, "removed"))):
                self.removed[name] = state.backlog, state.parked
                log.warning(
                    "a removed trigger has events",
                    broker=self.label,
                    trigger=name,
                    backlog=state.backlog,
                    parked=state.parked,
                    fix="Restore it, or run `gateway parked replay --trigger OLD --to NEW`, or drop them.",
                )

    def warn(self, warnings: Sequence[str]) -> None:
        """Show the store's warnings on the page, and log those that are new."""
        for warning in warnings:
            if warning not in self.warnings and self._throttle.allows((self.label, "warning")):
                log.warning("store needs attention", broker=self.label, problem=warning)
        self.warnings = warnings

    def pinned_by(self, groups: Sequence[str]) -> None:
        """Name other programs' groups that keep the store from being trimmed, when they first do."""
        if set(groups) - self._pinned_by and self._throttle.allows((self.label, "pinned")):
            fix = "Let their consumers catch up, or remove the groups with XGROUP DESTROY."
            log.warning(
                "other groups keep the stream over its cap",
                broker=self.label,
                groups=groups[:_MOST_NAMED],
                fix=fix,
            )
        self._pinned_by = set(groups)

    def displaced(self, trigger: str) -> None:
        log.info("new events are no longer kept for a removed trigger", broker=self.label, trigger=trigger)

    def left_behind(self, states: Mapping[str, TriggerState], why: str) -> None:
        """Name the events that stay in a store which is being closed."""
        left = {name: count for name, state in states.items() if (count := state.backlog + state.parked)}
        if left:
            named = dict(sorted(left.items())[:_MOST_NAMED])
            log.warning("events stay in a closed store", broker=self.label, events=named, cause=why)

    def store_is_up(self) -> None:
        if self.store_problem:
            log.info("store is back", broker=self.label)
        self.store_problem = None
        self._metrics.store_up.labels(self.label).set(1)

    def store_is_down(self, cause: str) -> None:
        if cause != self.store_problem and self._throttle.allows((self.label, "down")):
            log.error("store is down", broker=self.label, problem=cause)
        self.store_problem = cause
        self._metrics.store_up.labels(self.label).set(0)

    def crashed(self, what: str) -> None:
        if self._throttle.allows((self.label, "crashed")):
            log.exception("crashed, and starts again", broker=self.label, what=what)

    def lost(self, events: int | None, cause: str) -> None:
        """Record lost events. Pass None if their number is unknown, which counts as one."""
        if events != 0:
            self._metrics.count_lost(self.label, events or 1)
            before, _ = self.recent_loss or (0, None)
            self._last_loss = monotonic(), before + (events or 1), cause
            if self._throttle.allows((self.label, "lost")):
                log.error("events lost", broker=self.label, events=events, cause=cause)
