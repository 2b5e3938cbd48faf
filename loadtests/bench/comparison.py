"""Several contenders measured in turns, so that a noisy minute hits them all."""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from loadtests.bench.load import CONNECTIONS, Load, Run, drive
from loadtests.bench.servers import Server, requests_seen_by

_PAIRS_FOR_EACH_ROUND = 2


@dataclass(frozen=True)
class Figures:
    events_per_second: float
    p99_ms: float
    cpu_us_per_event: float
    resident_mb: float

    def speed_by_cpu_to(self, other: "Figures") -> float:
        """Return the events for each second of CPU, over the other's. A store's server is not counted."""
        return other.cpu_us_per_event / self.cpu_us_per_event


@dataclass(frozen=True, eq=False)
class Starter:
    """How to start a new process of one contender, and what to send it."""

    start: Callable[[], AbstractContextManager[Server]]
    load: Load


@dataclass
class Bench:
    work: Path
    sink: Server
    seconds: int
    rounds: int
    store: str
    events: int
    """The class of store and the length of the log, for the benchmark of history."""
    baseline: Path | None = None
    """A checkout of the version to compare this one with."""
    missed: list[str] = field(default_factory=list)

    def compare(self, title: str, contenders: Mapping[str, tuple[Server, Load]]) -> dict[str, Figures]:
        """Print and return the median of each figure."""
        for server, load in contenders.values():
            # Caddy hashes once for each concurrent first request, so one connection goes first.
            self.deliver(server, load, 1, connections=1)
            self.deliver(server, load, 1)
        rounds = [
            [self._measure(*contender) for contender in contenders.values()] for _ in range(self.rounds)
        ]
        medians = {
            name: Figures(*map(statistics.median, zip(*runs, strict=True)))
            for name, runs in zip(contenders, zip(*rounds, strict=True), strict=True)
        }
        print(f"\n{title}, {CONNECTIONS} connections, median of {self.rounds} runs of {self.seconds} s")
        print(f"  {'':24}{'events/s':>10}{'p99 ms':>10}{'CPU µs/event':>14}{'resident MB':>13}")
        for name, figures in medians.items():
            print("  {:24}{:10,.0f}{:10.1f}{:14.1f}{:13.0f}".format(name, *astuple(figures)))
        return medians

    def in_pairs(self, usual: Starter, other: Starter) -> tuple[list[float], list[float]]:
        """Return the other's speed over the usual one's, by rate and by CPU time, for several pairs.

        Two processes of the same program can differ by a tenth, so each pair is of new processes.
        """
        by_rate, by_cpu = [], []
        for number in range(self.rounds * _PAIRS_FOR_EACH_ROUND):
            order = [usual, other] if number % 2 else [other, usual]
            runs: dict[Starter, list[Run]] = {usual: [], other: []}
            with ExitStack() as stack:
                started = {each: stack.enter_context(each.start()) for each in order}
                # The first two runs warm up. In the order of the others, a steady drift cancels out.
                for each in (*order, *order, *reversed(order)):
                    runs[each].append(self.deliver(started[each], each.load, 1))
            (rate, cpu), (other_rate, other_cpu) = (_speeds(runs[each][1:]) for each in (usual, other))
            by_rate.append(other_rate / rate)
            by_cpu.append(other_cpu / cpu)
        return by_rate, by_cpu

    def report_median(self, what: str, ratios: list[float], at_least: float) -> None:
        spread = f"{len(ratios)} pairs, from {min(ratios):.3f} to {max(ratios):.3f}"
        self.report(f"{what} ({spread})", statistics.median(ratios), at_least=at_least)

    def report(
        self, what: str, value: float, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        verdict = ""
        if at_least is not None or at_most is not None:
            met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
            bounds = [
                f"{word} {bound:g}"
                for word, bound in ((">=", at_least), ("<=", at_most))
                if bound is not None
            ]
            verdict = f"  (target {' and '.join(bounds)}: {'met' if met else 'MISSED'})"
            if not met:
                self.missed.append(what)
        print(f"  {what}: {value:.3f}{verdict}", flush=True)

    def deliver(self, server: Server, load: Load, seconds: int, connections: int = CONNECTIONS) -> Run:
        """A run, whose time and CPU go on until the sink has seen every event that was answered."""
        seen_before, cpu_before = requests_seen_by(self.sink), server.cpu_seconds()
        run = drive(self.work, server, load, seconds, connections)
        answered, polls = time.monotonic(), 1
        while requests_seen_by(self.sink) - seen_before - polls < run.answers * load.events:
            if run.refused or time.monotonic() - answered > 300:
                raise RuntimeError(f"Not every request was accepted and forwarded: {run}")
            polls += 1
            time.sleep(0.01)
        if run.refused or run.failed:
            raise RuntimeError(f"Not every request was accepted: {run}")
        late = time.monotonic() - answered if polls > 1 else 0
        return replace(run, seconds=run.seconds + late, cpu_seconds=server.cpu_seconds() - cpu_before)

    def _measure(self, server: Server, load: Load) -> tuple[float, float, float, float]:
        run = self.deliver(server, load, self.seconds)
        events = run.answers * load.events
        return events / run.seconds, run.p99_ms, run.cpu_seconds / events * 1e6, run.resident_mb


def _speeds(runs: list[Run]) -> tuple[float, float]:
    answers = sum(run.answers for run in runs)
    return answers / sum(run.seconds for run in runs), answers / sum(run.cpu_seconds for run in runs)
