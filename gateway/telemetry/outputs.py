"""The places where an instance records what happens. Every recorder of the instance shares them."""

from dataclasses import dataclass, field

from gateway.telemetry.access_log import AccessLog
from gateway.telemetry.facts import Step
from gateway.telemetry.logs import LogThrottle
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.refusals import LatestRefusals
from gateway.telemetry.tracing.tracer import Tracer
from gateway.telemetry.trail import Trail


@dataclass(frozen=True)
class Telemetry:
    metrics: Metrics = field(default_factory=Metrics)
    throttle: LogThrottle = field(default_factory=LogThrottle)
    refusals: LatestRefusals = field(default_factory=LatestRefusals)
    trail: Trail | None = field(default_factory=Trail)
    access_log: AccessLog | None = None
    tracer: Tracer | None = None

    def record_step(self, step: Step) -> None:
        if self.trail:
            self.trail.add_step(step)
        if self.access_log:
            self.access_log.step(step)
