"""Several contenders measured in turns, so that a noisy minute hits them all."""

import statistics
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path

from loadtests.bench.load import CONNECTIONS, Load, drive
from loadtests.bench.servers import Server, requests_seen_by


@dataclass(frozen=True)
class Figures:
    events_per_second: float
    p99_ms: float
    cpu_us_per_event: float
    resident_mb: float


@dataclass
class Bench:
    work: Path
    sink: Server
    seconds: int
    rounds: int
    missed: list[str] = field(default_factory=list)

    def compare(self, title: str, contenders: Mapping[str, tuple[Server, Load]]) -> dict[str, Figures]:
        """Print and return the median of each figure."""
        for server, load in contenders.values():
            # Caddy hashes once for each concurrent first request, so one connection goes first.
            drive(self.work, server, load, 1, connections=1)
            drive(self.work, server, load, 1)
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

    def report(
        self, what: str, value: float, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        verdict = ""
        if at_least is not None or at_most is not None:
            met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
            bounds = [f"{word} {bound:g}" for word, bound in ((">=", at_least), ("<=", at_most)) if bound]
            verdict = f"  (target {' and '.join(bounds)}: {'met' if met else 'MISSED'})"
            if not met:
                self.missed.append(what)
        print(f"  {what}: {value:.3f}{verdict}", flush=True)

    def _measure(self, server: Server, load: Load) -> tuple[float, float, float, float]:
        seen_before = requests_seen_by(self.sink)
        run = drive(self.work, server, load, self.seconds)
        events = run.answers * load.events
        if run.refused or run.failed or requests_seen_by(self.sink) - seen_before < events:
            raise RuntimeError(f"Not every request was accepted and forwarded: {run}")
        return events / run.seconds, run.p99_ms, run.cpu_seconds / events * 1e6, run.resident_mb
