"""An instance with a pod's settings, whose Plan comes from a file and not from an API server."""

import asyncio
import sys
from contextlib import contextmanager
from pathlib import Path

from gateway import instance
from gateway.cli.running import run_until_signal
from gateway.control.feeds.feed import Stale
from gateway.control.feeds.plan_secret import decode_plan
from gateway.http.server.bind import Bind
from gateway.plan import codec
from gateway.telemetry import logs
from tests.rigs.programs import free_port, running
from tests.support.process import Gateway


@contextmanager
def start_pod(folder, plan, data_dir, internal_port=None):
    """Yield the pod once its admin port is open. With no Plan, it soon finds that overdue."""
    ports = free_port(), internal_port or free_port(), free_port()
    file, log = folder / f"{ports[0]}.plan", folder / f"{ports[0]}.log"
    if plan:
        file.write_bytes(codec.encode(plan))
    with running([sys.executable, "-m", __name__, file, data_dir, *ports], ports[2], log) as process:
        pod = Gateway(process, ports[2], log, *ports[:2], file)
        yield pod
        process.kill()
    pod.assert_no_crash()


async def _feed(file):
    yield decode_plan(file.read_bytes()) if file.exists() else Stale(("There is no Plan in it.",))
    await asyncio.Event().wait()


if __name__ == "__main__":
    logs.configure("info", "json")
    instance.USUAL_WAIT_FOR_A_PLAN_SECONDS = 0.2
    binds = (Bind("127.0.0.1", int(port)) for port in sys.argv[3:])
    settings = instance.InstanceSettings(*binds, data_dir=Path(sys.argv[2]), is_pod=True)
    run_until_signal(lambda stop: instance.Instance(settings).run(_feed(Path(sys.argv[1])), stop))
