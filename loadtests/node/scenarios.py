"""The scenarios. Each starts with an empty namespace."""

import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from loadtests.node import checks
from loadtests.node.cluster import Failure, run, wait_until
from loadtests.node.peer import SLOW_SECONDS
from loadtests.node.release import CHART, Release, image_flags
from loadtests.node.traffic import Traffic
from tests.rigs.runaways import RUNAWAYS, transforming_source

RELEASED_COMMIT = "45591ad"


@dataclass(frozen=True)
class Images:
    current: str
    released: str


def lifecycle(release: Release, traffic: Traffic, images: Images) -> None:
    """This chart, from its first install to its uninstall."""
    cluster = release.cluster
    release.install(CHART, images.current)
    with traffic.step("install (refuses until it is up)"):
        _start_serving(release, traffic)
    checks.no_error_is_logged(cluster)
    checks.no_pod_is_in_roots_group(cluster)
    checks.only_the_edge_can_name_a_producer(cluster, traffic)
    with traffic.step("helm test"):
        cluster.helm("test", "gateway")
    with traffic.step("rolling restart of every pod"):
        cluster.kubectl("rollout", "restart", "deployments")
        release.settle()
    with traffic.step("upgrade of the broker's pod"):
        release.upgrade("--set=broker.podLabels.upgraded=once")
    # Slow events keep coming, so that some are in flight whenever SIGTERM arrives.
    with traffic.step("broker's pod deleted in mid-delivery", ["direct", "brokered", "slow"]):
        time.sleep(SLOW_SECONDS / 5)
        cluster.kubectl("delete", "pods", "--selector=app.kubernetes.io/component=broker")
        release.settle()
    with traffic.step("broken stores beside a good one"):
        checks.broken_stores_show(cluster, traffic)
    checks.two_replicas_stop_only_the_embedded_broker(release, traffic)
    _wait_for_the_sources(traffic)
    with traffic.step("uninstall (refuses once it is gone)"):
        time.sleep(2)
        release.uninstall()


def upgrade(release: Release, traffic: Traffic, images: Images) -> None:
    """From the released chart and image to these."""
    with tempfile.TemporaryDirectory() as folder:
        archive = f"{folder}/chart.tgz"
        run("git", "-C", str(CHART.parent), "archive", f"--output={archive}", RELEASED_COMMIT, "chart")
        run("tar", "-xf", archive, "-C", folder)
        release.install(Path(folder, "chart"), images.released)
    _start_serving(release, traffic)
    with traffic.step("upgrade from the released chart"):
        release.upgrade(*image_flags(images.current))
    checks.only_the_edge_can_name_a_producer(release.cluster, traffic)


def little_cpu(release: Release, traffic: Traffic, images: Images) -> None:
    """Pods with a CPU limit of 20m start, and their probes leave them alone."""
    flags = [
        f"--set={component}.{setting}"
        for component in ("edge", "controller", "broker")
        for setting in ("replicas=1", "resources.requests.cpu=20m", "resources.limits.cpu=20m")
    ]
    started = time.monotonic()
    release.install(CHART, images.current, *flags)
    release.settle()
    print(f"  ok: pods with a CPU limit of 20m are ready after {time.monotonic() - started:.0f} s")


def runaways(release: Release, traffic: Traffic, images: Images) -> None:
    """Transformations that run away are refused, under the chart's memory limit and read-only root."""
    release.install(CHART, images.current, "--set=edge.replicas=1")
    peer = {"ref": {"apiVersion": "v1", "kind": "Service", "name": "peer"}}
    expressions = {name: each[0] for name, each in RUNAWAYS.items()} | {"direct": "$"}
    resources = [each for pair in expressions.items() for each in transforming_source(*pair, peer)]
    release.cluster.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, resources)))
    release.settle()
    ledger = traffic.ledger
    wait_until("the last source accepts events", lambda: ledger.is_accepted(traffic.ask_source("/direct")))
    with traffic.step("runaways beside a good transformation", ["direct"]):
        checks.runaways_are_refused(traffic)
    if not all(ledger.is_accepted(event) for event in ledger.answers if event.startswith("direct")):
        raise Failure("the good transformation refused an event")


def _start_serving(release: Release, traffic: Traffic) -> None:
    release.cluster.kubectl("create", f"--filename={Path(__file__).with_name('resources.yaml')}")
    release.settle()
    _wait_for_the_sources(traffic)


def _wait_for_the_sources(traffic: Traffic) -> None:
    def accepts() -> bool:
        return all(traffic.ledger.is_accepted(traffic.ask_source(path)) for path in ("/direct", "/brokered"))

    wait_until("both sources accept events", accepts)


SCENARIOS = {"lifecycle": lifecycle, "upgrade": upgrade, "little-cpu": little_cpu, "runaways": runaways}
