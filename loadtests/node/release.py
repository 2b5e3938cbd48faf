"""The chart's release in the test's namespace, and a watch on its pods."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loadtests.node.cluster import OWNER_ANNOTATION, Cluster, Failure, wait_until

CHART = Path(__file__).parents[2] / "chart"
GATEWAY_PODS = "--selector=app.kubernetes.io/component in (edge, controller, broker)"
_SOURCES_CRD = "cloudeventssources.sources.triggermesh.io"
_BROKERS_CRD = "brokers.eventing.knative.dev"


def image_flags(image: str) -> list[str]:
    repository, _, tag = image.rpartition(":")
    return [f"--set-string=image.repository={repository}", f"--set-string=image.tag={tag}"]


@dataclass
class Pods:
    """What a watch has shown of the gateway's pods. It remembers the crashes of pods that are gone."""

    present: set[str] = field(default_factory=set)
    terminating: set[str] = field(default_factory=set)
    crashed: set[str] = field(default_factory=set)

    def note(self, change: dict[str, Any]) -> None:
        metadata, status = change["object"]["metadata"], change["object"]["status"]
        name = metadata["name"]
        if any(container["restartCount"] for container in status.get("containerStatuses", ())):
            self.crashed.add(name)
        if change["type"] == "DELETED":
            self.present.discard(name)
            self.terminating.discard(name)
        else:
            self.present.add(name)
            if "deletionTimestamp" in metadata:
                self.terminating.add(name)


@dataclass(frozen=True)
class Release:
    cluster: Cluster
    pods: Pods
    settings: Sequence[str]
    """More values, as for `helm --set`."""

    def install(self, chart: Path, image: str, *flags: str) -> None:
        """Install without waiting for the pods. CRDs that the cluster already has are used as they are."""
        found = self.cluster.kubectl(
            "get", "crd", _SOURCES_CRD, _BROKERS_CRD, "--ignore-not-found", "-o=name"
        )
        has_sources, has_brokers = _SOURCES_CRD in found, _BROKERS_CRD in found
        if has_sources and not has_brokers:
            self._create_crds(chart / "definitions" / "eventing.yaml")
        # Small enough for a node with two cores to hold the old pods and the new.
        small = {"resources": {"requests": {"cpu": "100m"}}}
        values = {
            "crds": {"install": not has_sources},
            "kinds": {"WebhookSource": False, "CloudEventsTarget": False},
            "edge": small,
            "broker": small | {"enabled": True, "standalone": not has_brokers, "storage": {"size": "1Gi"}},
        }
        own = [f"--set={setting}" for setting in self.settings]
        arguments = "gateway", str(chart), "--values=-", *image_flags(image), *own, *flags
        self.cluster.helm("install", *arguments, stdin=json.dumps(values))
        self.cluster.kubectl("wait", "--for=condition=Established", "crd", _SOURCES_CRD, _BROKERS_CRD)

    def upgrade(self, *flags: str) -> None:
        self.cluster.helm("upgrade", "gateway", str(CHART), "--reuse-values", *flags)
        self.settle()

    def uninstall(self) -> None:
        self.cluster.helm("uninstall", "gateway")
        wait_until("the pods are gone", lambda: not self.pods.present)

    def settle(self) -> None:
        """Wait until every Deployment has rolled out, and its old pods are gone."""
        self.cluster.kubectl("rollout", "status", "deployments", GATEWAY_PODS, "--timeout=600s")
        wait_until("the old pods are gone", lambda: not self.pods.terminating)

    def _create_crds(self, file: Path) -> None:
        mark = f"{OWNER_ANNOTATION}={self.cluster.namespace}"
        marked = self.cluster.kubectl("annotate", "--local", f"--filename={file}", mark, "--output=json")
        self.cluster.kubectl("create", "--filename=-", stdin=marked)


@contextmanager
def watched_release(cluster: Cluster, settings: Sequence[str]) -> Iterator[Release]:
    """Watch the pods through the block, and fail if a container was restarted."""
    pods = Pods()
    watch = "get", "pods", GATEWAY_PODS, "--watch", "--output-watch-events", "--output=json"
    with cluster.following(pods.note, *watch) as kubectl:
        try:
            yield Release(cluster, pods, settings)
        except Failure as failure:
            raise Failure(f"{failure}\n{cluster.kubectl('get', 'pods,persistentvolumeclaims')}") from None
        if kubectl.poll() is not None:
            raise Failure("the watch of the pods ended early, so a crash could have been missed")
    if pods.crashed:
        raise Failure(f"a container was restarted in {', '.join(sorted(pods.crashed))}")
