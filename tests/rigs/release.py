"""The chart, installed by helm. There is no kubelet, so a pod is a local process.

It has the arguments of its Deployment and the token of its ServiceAccount; only its ports differ.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.rigs.cluster import Cluster
from tests.rigs.programs import free_port, running

ROOT = Path(__file__).parents[2]
CHART = ROOT / "chart"
IMAGE = {"image": {"repository": "registry.invalid/gateway"}}
# The sinks of a test are on loopback, which the chart denies by default.
LOOPBACK_SINKS = {"edge": {"denySinkNetworks": []}}
# Each CRD and each row of the admission policy takes the API server seconds, so most tests do without these.
FEW_KINDS = {"kinds": {"WebhookSource": False, "CloudEventsTarget": False}}
# `python -m gateway`, after a log line that says where the package was found.
_LAUNCHER = """
import json, runpy, gateway
print(json.dumps({"event": "imported", "package": gateway.__path__[0]}), flush=True)
runpy.run_module("gateway", run_name="__main__", alter_sys=True)
"""


@dataclass(frozen=True)
class Pod:
    process: subprocess.Popen[bytes]
    admin_port: int
    log: Path
    port: int
    internal_port: int


@dataclass(frozen=True)
class Release:
    cluster: Cluster
    namespace: str
    root: Path = ROOT
    """The source tree whose chart is installed, and whose code the pods run."""

    def install(self, values: dict[str, Any], *flags: str) -> str:
        """Installs or upgrades, and returns what helm prints."""
        # The API server checks each object as it is applied. Helm's own check would only triple the time.
        options = " ".join(["--disable-openapi-validation", *flags])
        command = f"helm upgrade --install gateway {self.root}/chart -n {self.namespace} -f - {options}"
        printed = self.cluster.shell(command, input=json.dumps(IMAGE | values))
        self.cluster.wait_for_crds()
        return printed

    def token(self, component: str) -> str:
        return self.cluster.token_of(self.namespace, self._pod_spec(component)["serviceAccountName"])

    @contextmanager
    def pod(self, component: str, *flags: object) -> Iterator[Pod]:
        admin, public, internal = free_port(), free_port(), free_port()
        charts = self._pod_spec(component)["containers"][0]["args"]
        local = ["--host=127.0.0.1", f"--admin-port={admin}"]
        if component != "controller":
            local += [f"--port={public}", "--internal-host=127.0.0.1", f"--internal-port={internal}"]
            # A single broker's volume outlasts its pod, and any other pod has an empty folder of its own.
            is_alone = component == "broker" and any(each.startswith("--data-dir") for each in charts)
            volume = f"{self.namespace}-{component}" + ("" if is_alone else f"-{admin}")
            local.append(f"--data-dir={self.cluster.folder / volume}")
        # The controller and an earlier version have no such flag.
        if "--admin-host=::" in charts:
            local.append("--admin-host=127.0.0.1")
        arguments = [*charts, *local, *flags]
        command = [sys.executable, "-c", _LAUNCHER, *arguments]
        environment = os.environ | {"KUBECONFIG": str(self.cluster.kubeconfig_for(self.token(component)))}
        log = self.cluster.folder / f"{self.namespace}-{component}-{admin}.log"
        with running(command, admin, log, env=environment, cwd=self.root) as process:
            yield Pod(process, admin, log, public, internal)

    def _pod_spec(self, component: str) -> Any:
        path = f"/apis/apps/v1/namespaces/{self.namespace}/deployments/gateway-{component}"
        return self.cluster.call("GET", path)["spec"]["template"]["spec"]
