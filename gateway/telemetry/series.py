"""The numbers of one series of a metric. Code that only counts need not import Prometheus' client."""

from bisect import bisect_left

BUCKET_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, float("inf"))


class CounterSeries:
    """One series of a counter. Add to `value`."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value = 0


class HistogramSeries:
    """One series of a histogram of seconds."""

    __slots__ = ("in_bucket", "total")

    def __init__(self) -> None:
        self.in_bucket = [0] * len(BUCKET_SECONDS)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.in_bucket[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.total += seconds
