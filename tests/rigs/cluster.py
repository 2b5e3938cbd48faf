"""A real etcd and kube-apiserver on loopback, with helm and kubectl aimed at them."""

import json
import os
import secrets
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import trustme

from tests.rigs.manifests import Manifest
from tests.rigs.programs import TOOLS, free_port, program, running

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm")
# Go then spends less time collecting garbage, which counts under an emulator.
_FEWER_COLLECTIONS = {"GOGC": "400"}


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.port, self._stack = folder, free_port(), stack
        self._manager: subprocess.Popen[bytes] | None = None
        authority, token = trustme.CA(), secrets.token_hex()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(folder / "ca.crt")
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.kubeconfig = self.kubeconfig_for(token)
        self.http = stack.enter_context(self.client(token))

        self._etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = [
            *(program("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default={peer}"),
            *(f"--listen-client-urls={self._etcd}", f"--advertise-client-urls={self._etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        ]
        environment = os.environ | {"ETCD_UNSUPPORTED_ARCH": "arm64"}
        stack.enter_context(running(etcd, httpx.URL(self._etcd).port, folder / "etcd.log", env=environment))
        self.start_api_server()

    def start_api_server(self) -> None:
        folder, url = self.folder, f"https://127.0.0.1:{self.port}"
        command = [
            *(program("kube-apiserver"), f"--etcd-servers={self._etcd}", f"--secure-port={self.port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--tls-cert-file={folder}/tls.crt", f"--tls-private-key-file={folder}/tls.key"),
            *(f"--token-auth-file={folder}/tokens.csv", "--authorization-mode=RBAC"),
            *(f"--service-account-issuer={url}", f"--service-account-key-file={folder}/tls.key"),
            *(
                f"--service-account-signing-key-file={folder}/tls.key",
                "--service-cluster-ip-range=10.0.0.0/24",
            ),
            "--disable-admission-plugins=ServiceAccount",
        ]
        self.api_server = self._stack.enter_context(
            running(command, self.port, folder / "apiserver.log", env=os.environ | _FEWER_COLLECTIONS)
        )
        self._stack.callback(self.api_server.kill)
        deadline = time.monotonic() + 240
        while time.monotonic() < deadline and self.api_server.poll() is None:
            with suppress(httpx.TransportError):
                if self.http.get("/readyz").is_success and self._takes_writes():
                    return
            time.sleep(0.3)
        raise RuntimeError(f"The API server did not start:\n{(folder / 'apiserver.log').read_text()[-3000:]}")

    def _takes_writes(self) -> bool:
        """Whether a write would pass. A ready server refuses all until it has compiled its policies."""
        probe = {"metadata": {"name": "probe"}}
        return self.http.post("/api/v1/namespaces/default/configmaps?dryRun=All", json=probe).is_success

    def aggregate_roles(self) -> None:
        """Starts the controller that fills in aggregated ClusterRoles, unless it runs already."""
        if self._manager is None:
            port = free_port()
            command = [
                *(
                    program("kube-controller-manager"),
                    f"--kubeconfig={self.kubeconfig}",
                    "--leader-elect=false",
                ),
                *(
                    "--controllers=clusterrole-aggregation",
                    "--bind-address=127.0.0.1",
                    f"--secure-port={port}",
                ),
            ]
            self._manager = self._stack.enter_context(running(command, port, self.folder / "manager.log"))

    def client(self, token: str) -> httpx.Client:
        return httpx.Client(
            base_url=f"https://127.0.0.1:{self.port}",
            headers={"authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.folder / "ca.crt"),
            timeout=60,
            trust_env=False,
        )

    def kubeconfig_for(self, token: str, port: int | None = None) -> Path:
        server = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority": f"{self.folder}/ca.crt",
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.touch(0o600)
        content = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **content}))
        return path

    def token_of(self, namespace: str, account: str, **spec: Any) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return str(self.call("POST", path, {"spec": spec})["status"]["token"])

    def call(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Any:
        content = None if body is None else json.dumps(body)
        answer = self.http.request(method, path, content=content, headers={"content-type": content_type})
        if not answer.is_success:
            raise RuntimeError(f"{method} {path}: {answer.status_code} {answer.text}")
        return answer.json()

    def apply(self, namespace: str, *manifests: Manifest) -> None:
        for manifest in manifests:
            path = f"{path_of(namespace, manifest)}?fieldManager=test&force=true"
            self.call("PATCH", path, manifest, "application/apply-patch+yaml")

    def set_status(self, namespace: str, manifest: Manifest, status: Any) -> None:
        self.call(
            "PATCH",
            f"{path_of(namespace, manifest)}/status",
            {"status": status},
            "application/merge-patch+json",
        )

    def install_crds(self, *crds: Manifest) -> None:
        self.apply("", *crds)
        self.wait_for_crds()

    def wait_for_crds(self) -> None:
        for _ in range(600):
            states = [crd["status"]["conditions"] or () for crd in self.call("GET", CRDS)["items"]]
            if all(
                any(c["type"] == "Established" and c["status"] == "True" for c in state) for state in states
            ):
                return
            time.sleep(0.1)
        raise RuntimeError("A CRD was not established")

    def new_namespace(self) -> str:
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("warn", "enforce")}
        name = f"team-{secrets.token_hex(3)}"
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        return name

    def shell(self, script: str, **options: Any) -> str:
        """Both outputs of a script that has helm and kubectl."""
        variables = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder), "no_proxy": "*"}
        environment = os.environ | _FEWER_COLLECTIONS | variables | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        result = subprocess.run(["bash", "-euc", script], env=environment, timeout=300, **streams, **options)
        if result.returncode:
            raise RuntimeError(f"{script}\n{result.stdout}")
        return str(result.stdout)


def path_of(namespace: str, manifest: Manifest) -> str:
    version, plural = manifest["apiVersion"], manifest["kind"].lower().replace("inbox", "inboxe") + "s"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{manifest['metadata']['name']}"


@contextmanager
def start_cluster(folder: Path) -> Iterator[Cluster]:
    with ExitStack() as stack:
        yield Cluster(folder, stack)
