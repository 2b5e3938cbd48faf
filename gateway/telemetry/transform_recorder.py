"""Records what one EventTransform does, in the metrics and in the stories of events."""

from collections.abc import Sequence

from gateway.events.event import Event
from gateway.telemetry.facts import Outcome, Step, name_of, printable
from gateway.telemetry.outputs import Telemetry


class TransformRecorder:
    """A failure is only counted here. The sender logs it, and puts it in the story, as it does any other."""

    def __init__(self, name: str, telemetry: Telemetry) -> None:
        self._label = f"eventtransform/{name}"
        self._telemetry = telemetry
        self._transformed, self._dropped, self._failed = (
            telemetry.metrics.transformations.labels(name, result)
            for result in ("transformed", "dropped", "failed")
        )

    def failed(self) -> None:
        self._failed.value += 1

    def gave(self, given: Event, results: Sequence[Event | None]) -> None:
        """Count an evaluation, where None is plain JSON. If the event's story ends here, say why."""
        if not results:
            self._dropped.value += 1
            self._step(given, "the result was [], so nothing was sent on")
            return
        self._transformed.value += 1
        if first := results[0]:
            new_id, source = first.attributes["id"], first.attributes["source"]
            if len(results) > 1 or new_id != given.attributes["id"] or source != given.attributes["source"]:
                what = f"{len(results)} events, the first" if len(results) > 1 else "an event"
                self._step(given, f"it became {what} with the id {new_id} from {source}")

    def _step(self, event: Event, detail: str) -> None:
        step = Step(
            name_of(event.attributes), None, self._label, Outcome.TRANSFORMED, None, printable(detail)
        )
        self._telemetry.record_step(step)
