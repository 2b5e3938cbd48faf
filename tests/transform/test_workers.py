"""The limits of an evaluation, the turns between namespaces, and the life of a worker."""

import asyncio
import gc
import os
import resource
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from gateway.transform.errors import EvaluationFailed, TryLater
from gateway.transform.lane import CpuMeter
from gateway.transform.worker_program import Allowance
from gateway.transform.workers import ALLOWANCES, WorkerPool
from gateway.values.quantities import KIB, MIB
from tests.rigs.runaways import ENDLESS, RUNAWAYS
from tests.support.in_process import ManualClock

QUICK = Allowance(seconds=0.02, memory_mib=16, document_bytes=KIB)
SLOW = Allowance(seconds=0.15, memory_mib=24, document_bytes=MIB)
UNTIMED = Allowance(seconds=600, memory_mib=24, document_bytes=MIB)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def start(clock):
    made = []

    def start(*allowances):
        made.append(WorkerPool(allowances, clock.for_the_broker()))
        return made[-1]

    yield start
    for workers in made:
        await workers.close()
    assert not processes()


def processes():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [child] if "gateway.transform.worker_program" in " ".join(child.cmdline()) else []
    return found


def begin(workers, namespace, expression, document=b"1"):
    return asyncio.ensure_future(workers.evaluate(namespace, expression, document))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def outcomes_of(tasks):
    return await asyncio.gather(*tasks, return_exceptions=True)


async def test_the_evaluations_of_one_request_share_a_limit(start):
    workers, meter = start(QUICK), CpuMeter()

    async def a_large_batch():
        for _ in range(20_000):
            await workers.evaluate("shop", "$count([1..50].($ * 2))", b"1", meter)

    with pytest.raises(EvaluationFailed, match=r"one request took over 0\.2 s of CPU time"):
        await a_large_batch()
    assert await workers.evaluate("shop", "$ + 1", b"1", CpuMeter()) == b"2"


async def test_short_evaluations_are_charged_the_time_that_they_take(start):
    workers, meter = start(SLOW), CpuMeter()
    await workers.evaluate("shop", "1", b"1")
    (worker,) = processes()
    before = sum(worker.cpu_times()[:2])
    while (used := sum(worker.cpu_times()[:2]) - before) < 0.2:
        await workers.evaluate("shop", "$count([1..50].($ * 2))", b"1", meter)
    assert meter.seconds > used / 2


@on_linux
@pytest.mark.parametrize(("expression", "data", "cause"), RUNAWAYS.values(), ids=RUNAWAYS)
async def test_a_runaway_is_refused_by_a_limit_that_it_is_told(start, expression, data, cause):
    workers = start(SLOW if "CPU" in cause else UNTIMED)
    with pytest.raises(EvaluationFailed, match=cause):
        await workers.evaluate("wild", expression, b'{"data":%b}' % data)
    assert await workers.evaluate("shop", "$ + 1", b"1") == b"2"


@on_linux
async def test_sizes_are_limited_and_a_later_lane_takes_what_an_earlier_cannot(start):
    workers = start(QUICK, UNTIMED)
    assert await workers.evaluate("shop", "$length($)", b'"%b"' % (b"a" * 5000)) == b"5000"
    assert len(await workers.evaluate("shop", "$pad('', 5000)", b"1")) == 5002
    for expression, document, cause in [
        ("1", b" " * MIB + b"1", "the input is larger than the limit of 1 MiB"),
        ("1", b"[" * 100_000, "the input nests deeper"),
        ("$pad('', 2e6)", b"1", "the result is larger than the limit of 1 MiB"),
        ("$pad('', 5e5, '\\u0001')", b"1", "the result is larger than the limit of 1 MiB"),
        ("$exists($base64encode($pad('', 1e7)))", b"1", "the limit of 24 MiB of memory"),
    ]:
        with pytest.raises(EvaluationFailed, match=cause):
            await workers.evaluate("shop", expression, document)


@on_linux
async def test_many_expressions_do_not_fill_a_workers_memory(start):
    workers = start(Allowance(seconds=600, memory_mib=ALLOWANCES[0].memory_mib, document_bytes=KIB))
    for number in range(1000):
        assert await workers.evaluate("shop", f"[{'a, ' * 20}{number}]", b"1") == b"[%d]" % number


@pytest.mark.parametrize("runaway", ["tail-recursion", "compared-trees"])
async def test_only_the_input_at_fault_fails_among_those_that_wait_together(start, runaway):
    workers = start(SLOW)
    expression = f"$ = 2 ? {RUNAWAYS[runaway][0]} : $"
    outcomes = await outcomes_of([begin(workers, "shop", expression, b"%d" % n) for n in range(5)])
    assert "CPU time" in str(outcomes.pop(2))
    assert outcomes == [b"0", b"1", b"3", b"4"]


async def test_cheap_evaluations_do_not_wait_for_the_runaways_of_several_namespaces(start):
    workers = start(QUICK, UNTIMED)
    runaways = [begin(workers, namespace, ENDLESS) for namespace in ("a", "b", "c", "shop")]
    for _ in range(10):
        assert await workers.evaluate("shop", "$ + 1", b"1") == b"2"
    assert not any(each.done() for each in runaways)
    await workers.close()
    assert {type(each) for each in await outcomes_of(runaways)} == {TryLater}


async def test_a_transformation_that_wastes_the_first_lane_is_kept_out_of_it_for_a_while(start, clock):
    workers = start(QUICK, UNTIMED)
    expression = f"$ = 0 ? {ENDLESS} : $"
    runaways = [begin(workers, "wild", expression, b"0") for _ in range(8)]
    assert await begin(workers, "wild", expression) == b"1"
    kept_out = begin(workers, "wild", expression)
    assert await begin(workers, "wild", "$") == b"1"
    clock.advance(50)
    with pytest.raises(TryLater, match="no worker was free for 10 s"):
        await kept_out
    assert await workers.evaluate("wild", expression, b"1") == b"1"
    await workers.close()
    await outcomes_of(runaways)


async def test_a_namespace_pays_for_its_turns_even_if_its_callers_leave(start):
    workers = start(QUICK)
    await workers.evaluate("shop", "1", b"1")
    (worker,) = processes()
    worker.suspend()
    left = begin(workers, "wild", ENDLESS)
    for _ in range(5):
        await asyncio.sleep(0)
    left.cancel()
    runaway = begin(workers, "wild", ENDLESS)
    cheap = [begin(workers, "shop", str(number)) for number in range(3)]
    worker.resume()
    await asyncio.gather(*cheap)
    assert not runaway.done()
    await outcomes_of([runaway])


async def test_the_transformations_of_a_namespace_take_turns(start):
    workers = start(QUICK)
    runaways = [begin(workers, "shop", ENDLESS) for _ in range(4)]
    assert await begin(workers, "shop", "1") == b"1"
    assert not runaways[-1].done()
    await outcomes_of(runaways)


@pytest.mark.parametrize(("size", "count"), [(1, 10_000), (MIB, 40)])
async def test_a_full_queue_refuses_only_the_transformation_that_filled_it(start, size, count):
    workers = start(UNTIMED)
    workers.divide_among(2)
    document = b"1".ljust(size)
    flood = [begin(workers, "wild", "1", document) for _ in range(count)]
    others = [begin(workers, "wild", "2", document), begin(workers, "shop", "3", document)]
    assert await asyncio.gather(*others) == [b"2", b"3"]
    outcomes = await outcomes_of(flood)
    assert outcomes[0] == b"1"
    assert "its namespace has too much waiting" in str(outcomes[-1])
    assert await workers.evaluate("wild", "1", document) == b"1"


async def test_a_refused_input_is_freed_without_a_collection_of_cycles(start, request):
    workers = start(UNTIMED)
    document = b"1".ljust(MIB)
    references = sys.getrefcount(document)

    async def is_refused(expression):
        try:
            await workers.evaluate("wild", expression, document)
        except TryLater:
            return True

    request.addfinalizer(gc.enable)
    gc.disable()
    assert any(await asyncio.gather(*map(is_refused, ["1"] * 40 + ["2"])))
    assert sys.getrefcount(document) == references


async def test_an_input_whose_caller_has_left_is_not_evaluated(start):
    workers = start(UNTIMED)
    left = begin(workers, "shop", ENDLESS)
    await asyncio.sleep(0)
    left.cancel()
    assert await workers.evaluate("shop", "1", b"1") == b"1"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
async def test_a_worker_that_is_killed_from_outside_fails_no_input(start, number):
    workers = start(UNTIMED)
    await workers.evaluate("shop", "$", b"0")
    processes()[0].send_signal(number)
    assert await asyncio.gather(*(begin(workers, "shop", "$", n) for n in (b"1", b"2"))) == [b"1", b"2"]


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGKILL, TryLater), (signal.SIGSEGV, EvaluationFailed)]
)
async def test_an_input_is_given_up_when_two_workers_have_died_on_it(start, number, error):
    workers = start(UNTIMED)
    evaluation = begin(workers, "shop", ENDLESS)
    for _ in range(2):
        await until(lambda: any(each.rlimit(resource.RLIMIT_NOFILE) == (0, 0) for each in processes()))
        (worker,) = processes()
        busy = worker.cpu_times().user + 0.02
        await until(lambda: worker.cpu_times().user > busy)  # noqa: B023
        worker.send_signal(number)
        await until(lambda: not worker.is_running())  # noqa: B023
    with pytest.raises(error, match="its worker"):
        await evaluation


async def test_a_stuck_worker_is_replaced(start, clock):
    workers = start(UNTIMED)
    await workers.evaluate("shop", "$", b"0")
    (stuck,) = processes()
    stuck.suspend()
    evaluation = begin(workers, "shop", "$")
    await until(lambda: clock.advance(30) or not stuck.is_running())
    await outcomes_of([evaluation])
    assert await workers.evaluate("shop", "$", b"2") == b"2"


@pytest.mark.parametrize(
    ("name", "value", "cause"), [("executable", "missing", "No such file"), ("path", [], "No module named")]
)
async def test_a_worker_that_cannot_start_fails_no_input_for_good(
    start, clock, monkeypatch, name, value, cause
):
    workers = start(UNTIMED)
    with monkeypatch.context() as patch:
        patch.setattr(sys, name, value and sys.executable + value)
        with pytest.raises(TryLater, match=f"no worker can start: .*{cause}"):
            await workers.evaluate("shop", "$", b"1")
    clock.advance(1)
    assert await workers.evaluate("shop", "$", b"1") == b"1"


async def test_a_worker_runs_only_while_a_transformation_is_in_use(start):
    workers = start(UNTIMED, UNTIMED)
    workers.divide_among(1)
    await asyncio.sleep(0)
    assert not processes()
    await workers.evaluate("shop", "$", b"1")
    assert len(processes()) == 1
    last = begin(workers, "shop", "$")
    workers.divide_among(0)
    assert await last == b"1"
    await until(lambda: not processes())


@on_linux
async def test_a_worker_has_no_environment_and_no_files(start, monkeypatch, tmp_path):
    monkeypatch.setenv("PASSWORD", "secret")
    with (tmp_path / "secret").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        await start(UNTIMED).evaluate("shop", "$", b"1")
    (worker,) = processes()
    assert "PASSWORD" not in worker.environ()
    assert worker.open_files() == []
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        assert worker.rlimit(limit) == (0, 0)


async def test_a_worker_ignores_the_signals_that_begin_a_drain(start):
    workers = start(UNTIMED)
    await workers.evaluate("shop", "$", b"1")
    (worker,) = processes()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        worker.send_signal(number)
    await workers.evaluate("shop", "$", b"1")
    assert processes() == [worker]
    assert os.getpgid(worker.pid) != os.getpgid(0)


@on_linux
async def test_a_busy_worker_ends_with_a_gateway_that_is_killed():
    program = f"""
import asyncio, gateway.transform.workers as module
async def main():
    workers = module.WorkerPool([module.{UNTIMED}])
    await workers.evaluate("shop", "1", b"1")
    asyncio.get_running_loop().call_later(0.01, lambda: print(flush=True))
    await workers.evaluate("shop", {ENDLESS!r}, b"1")
asyncio.run(main())
"""
    gateway = psutil.Popen([sys.executable, "-c", program], stdout=-1)
    with gateway:
        gateway.stdout.readline()
        (worker,) = gateway.children()
        gateway.kill()
    with suppress(psutil.NoSuchProcess):
        await until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
