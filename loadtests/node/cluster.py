"""kubectl and helm, bound to the user's context and to a namespace that is removed afterwards."""

import json
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

LONGEST_COMMAND_SECONDS = 700
# Helm's mark on what it creates. A namespace's name is random, so nothing of anyone else's has our value.
OWNER_ANNOTATION = "meta.helm.sh/release-namespace"
_CLUSTER_WIDE_KINDS = (
    "validatingadmissionpolicybindings,validatingadmissionpolicies,clusterrolebindings,clusterroles,"
    "customresourcedefinitions"
)


class Failure(Exception):
    """A command failed, or the gateway did not do what it should."""


def wait_until(what: str, is_done: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds:.0f} s in vain until {what}")
        time.sleep(0.5)


def run(*command: str, stdin: str = "") -> str:
    try:
        result = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=LONGEST_COMMAND_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from None
    if result.returncode:
        raise Failure(f"`{' '.join(command)}` failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@dataclass(frozen=True)
class Cluster:
    context: str
    namespace: str

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return run(*self._kubectl, *arguments, stdin=stdin)

    def helm(self, *arguments: str, stdin: str = "") -> str:
        where = f"--kube-context={self.context}", f"--namespace={self.namespace}"
        return run("helm", *where, *arguments, stdin=stdin)

    def get(self, *arguments: str) -> Any:
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    @contextmanager
    def following(self, on_line: Callable[[Any], None], *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """Run a kubectl that prints lines of JSON, and pass each to `on_line` in another thread."""
        process = subprocess.Popen(
            [*self._kubectl, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

        def read() -> None:
            try:
                for line in process.stdout:
                    on_line(json.loads(line))
            finally:
                # The caller notices a kubectl that has ended, and would not notice this thread's end.
                process.kill()

        threading.Thread(target=read, daemon=True).start()
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    @property
    def _kubectl(self) -> tuple[str, ...]:
        return "kubectl", f"--context={self.context}", f"--namespace={self.namespace}"


@contextmanager
def own_namespace(context: str) -> Iterator[Cluster]:
    """Make a namespace. However the block ends, remove it and the cluster-wide objects made for it."""
    cluster = Cluster(context, f"gateway-test-{secrets.token_hex(4)}")
    try:
        cluster.kubectl("create", "namespace", cluster.namespace)
        yield cluster
    finally:
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
        print(f"Removing the namespace {cluster.namespace}.")
        _remove(cluster)
        signal.signal(signal.SIGINT, usual)


def _remove(cluster: Cluster) -> None:
    ours = [
        f"{each['kind']}/{each['metadata']['name']}"
        for each in cluster.get(_CLUSTER_WIDE_KINDS)["items"]
        if each["metadata"].get("annotations", {}).get(OWNER_ANNOTATION) == cluster.namespace
    ]
    cluster.kubectl("delete", "--ignore-not-found", f"namespace/{cluster.namespace}", *ours)
