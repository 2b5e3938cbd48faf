"""Metrics that keep plain numbers, for the counts that every event changes.

Prometheus' own classes take a lock for each change. Only the event loop changes these, so they need none. A
scrape runs in another thread, and copies each table in one step before it reads it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gateway.telemetry.series import BUCKET_SECONDS, CounterSeries, HistogramSeries

S = TypeVar("S", CounterSeries, HistogramSeries)


class _PlainMetric(Collector, Generic[S]):
    """A metric with one series for each combination of label values."""

    _new_series: type[S]

    def __init__(self, name: str, text: str, labels: Sequence[str], registry: CollectorRegistry) -> None:
        self._name = name
        self._text = text
        self._label_names = labels
        self._series: dict[tuple[str, ...], S] = {}
        registry.register(self)

    def labels(self, *values: str) -> S:
        """Return the series with these label values. It is made on first use."""
        return self._series.setdefault(values, self._new_series())

    def remove_by_labels(self, labels: Mapping[str, str]) -> None:
        wanted = [(self._label_names.index(name), value) for name, value in labels.items()]
        for values in list(self._series):
            if all(values[place] == value for place, value in wanted):
                del self._series[values]


class PlainCounter(_PlainMetric[CounterSeries]):
    _new_series = CounterSeries

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(self._name, self._text, labels=self._label_names)
        for values, count in self._series.copy().items():
            family.add_metric(values, count.value)
        yield family


class PlainHistogram(_PlainMetric[HistogramSeries]):
    _new_series = HistogramSeries

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._text, labels=self._label_names)
        bounds = [floatToGoString(bound) for bound in BUCKET_SECONDS]  # type: ignore[no-untyped-call]
        for values, durations in self._series.copy().items():
            up_to_bound = accumulate(durations.in_bucket.copy())
            family.add_metric(values, list(zip(bounds, up_to_bound, strict=True)), durations.total)
        yield family


class ReadAtScrape(Collector):
    """A metric whose series `read` lists at each scrape, so that they come and go with the Plan."""

    def __init__(
        self,
        kind: type[CounterMetricFamily | GaugeMetricFamily],
        name: str,
        text: str,
        labels: Sequence[str],
        registry: CollectorRegistry,
    ) -> None:
        self.read: Callable[[], Iterable[tuple[Sequence[str], float]]] = tuple
        self._new_family = partial(kind, name, text, labels=labels)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        family = self._new_family()
        for values, number in self.read():
            family.add_metric(values, number)
        yield family
