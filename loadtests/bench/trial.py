"""Run one workload on one store, and report the gateway's peak memory and whether the work was done."""

import asyncio
import resource
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from loadtests.bench import producers, servers, stored
from loadtests.bench.ceiling import CEILING_MIB, Watch
from loadtests.bench.comparison import Bench
from loadtests.bench.servers import Server
from loadtests.bench.subscribers import Behaviour, Subscribers
from tests.rigs.manifests import Manifest

# The chart's setting for a broker pod.
_BODY_BUDGET = "--body-budget=64MiB"
_TARGET_MIB = 512
_SECONDS = 240


class Trial(ExitStack):
    """What a workload needs: subscribers, a watched gateway, and a way to state the work that must happen."""

    def __init__(self, store: stored.Store, hold_seconds: int) -> None:
        super().__init__()
        self.store = store
        self.watch = Watch()
        self.expected: dict[str, tuple[Callable[[], float], int]] = {}
        self.running: Server | None = None
        self._hold_seconds = hold_seconds

    async def subscribers(self, count: int, behaviour: Behaviour) -> Subscribers:
        group = Subscribers(behaviour)
        self.callback(group.close)
        for _ in range(count):
            await group.add()
        return group

    @contextmanager
    def gateway(self, triggers: Sequence[Manifest], max_size: str = "1GiB") -> Iterator[Server]:
        with (
            self.store.gateway(triggers, _BODY_BUDGET, max_size=max_size) as gateway,
            self.watch.over(gateway),
        ):
            self.running = gateway
            try:
                yield gateway
            finally:
                self.running = None

    def expect(self, what: str, count: Callable[[], float], wanted: int) -> None:
        """State work that must happen: the trial fails unless `count` reaches `wanted`."""
        self.expected[what] = count, wanted

    async def send(self, requests: Iterable[bytes], connections: int = 1) -> None:
        assert self.running
        await producers.send_all(self.running.port, requests, connections)

    async def finish(self) -> None:
        """Wait for the expected work, and a little longer, since other triggers may still be reading."""
        while any(count() < wanted for count, wanted in self.expected.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await asyncio.sleep(self._hold_seconds)


Workload = Callable[[Trial], Awaitable[None]]


def measure(bench: Bench, title: str, workload: Workload) -> None:
    """Run the workload on each store, and report its peak memory against the target."""
    print(f"\n{title}")
    # Hanging subscribers hold thousands of connections in this process.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in stored.STORES:
        started = time.monotonic()
        with stored.empty_store(bench.work, name) as store, servers.on_load_core():
            trial = Trial(store, bench.seconds)
            failure = asyncio.run(_run(trial, workload))
        work = [f"{count():,.0f} of {wanted:,} {what}" for what, (count, wanted) in trial.expected.items()]
        seconds = time.monotonic() - started
        print(f"  {name}, {seconds:.0f} s: {', '.join(work)}, {trial.watch.peak_descriptors:,} descriptors")
        row = f"{workload.__name__.strip('_').replace('_', ' ')}, {name}"
        if failure:
            print(f"    MISSED: {failure}")
            bench.missed.append(f"{row}: {failure}")
        # The peak of a run that stopped early proves nothing, so it gets no verdict of its own.
        bench.report(f"  {row}: peak MiB", trial.watch.peak_mib, at_most=None if failure else _TARGET_MIB)


async def _run(trial: Trial, workload: Workload) -> str | None:
    """Run the workload. Return why it did not finish, or None if it did."""
    redis_watch = Watch()
    with trial:
        if trial.store.redis:
            trial.enter_context(redis_watch.over(trial.store.redis))
        deadline = time.monotonic() + _SECONDS
        task = asyncio.ensure_future(workload(trial))
        has_ended = False
        while not (task.done() or has_ended or redis_watch.passed_ceiling or time.monotonic() > deadline):
            await asyncio.wait([task], timeout=0.05)
            has_ended = trial.running is not None and trial.running.process.poll() is not None
        task.cancel()
        await asyncio.wait([task])
    error = None if task.cancelled() else task.exception()
    if trial.watch.passed_ceiling:
        return f"the gateway was killed at {CEILING_MIB:,} MiB"
    if redis_watch.passed_ceiling:
        return f"Redis was killed at {CEILING_MIB:,} MiB"
    if has_ended:
        return "the gateway ended by itself"
    if task.cancelled():
        return f"the work was not done in {_SECONDS} s"
    if error and not isinstance(error, OSError | producers.NotAccepted):
        raise error
    return str(error) if error else None
