"""What one schedule has sent from this instance, for the status page."""

import time

from gateway.telemetry.health import Health


class ScheduleRecord:
    def __init__(self) -> None:
        self.sent = 0
        self.dropped = 0
        self.last_sent: float | None = None
        self.health = Health(lambda: self.sent)

    def succeeded(self) -> None:
        self.sent += 1
        self.last_sent = time.time()
