"""Reaches the admin ports of a Helm release's pods, for `--release`.

It runs `kubectl`, which knows the user's kubeconfig and every login plugin. So Kubernetes' RBAC decides who
may, and each pod sees a caller on loopback.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import click

from gateway.errors import on_one_line

# Long enough for a person to log in.
_SECONDS_TO_LIST = 120
_SECONDS_TO_FORWARD = 60
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")
_LOG_LINE = re.compile(r"^[EWI]\d{4} .*\n", re.MULTILINE)
_FORWARDING = re.compile(r"^Forwarding from 127\.0\.0\.1:(\d+) ", re.MULTILINE)
_MISSING_RIGHT = re.compile(r'(User ".*") cannot (\w+) resource "(\S+)"')
# The shell becomes kubectl, and leaves a child that kills it when our end of a pipe closes. Unlike a signal
# handler, that works however this process ends.
_TIED_TO_PIPE = '(read -r _ </dev/fd/{pipe}; kill -9 $$) & exec kubectl "$@"'


class ForwardedPod(NamedTuple):
    name: str
    port: int | None
    """The port on 127.0.0.1 that leads to the pod's admin port."""
    problem: str | None
    """Why there is no such port."""


class _Kubectl(NamedTuple):
    """A kubectl that was started. It writes to files, so it never waits for us to read."""

    process: subprocess.Popen[bytes]
    output: IO[bytes]
    errors: IO[bytes]

    def messages(self) -> str:
        """Return what it and its login plugin have told the user so far."""
        return _LOG_LINE.sub("", _text_of(self.errors))

    def failure(self) -> str:
        text = on_one_line(" ".join(self.messages().split()))[-500:]
        return text.removeprefix("error: ") or f"kubectl ended with status {self.process.returncode}"


@contextmanager
def forwarded_pods(namespace: str, release: str, *, with_edge: bool) -> Iterator[list[ForwardedPod]]:
    """Forward a port to each running broker pod of the release, and to each edge pod if asked.

    Ready pods come first. Raises ClickException if there is no such pod, or if the user may reach none.
    """
    pods = _pods_to_ask(namespace, release, ("broker", "edge") if with_edge else ("broker",))
    with ExitStack() as stack:
        forwards = [stack.enter_context(_forward(namespace, pod["metadata"]["name"])) for pod in pods]
        deadline = time.monotonic() + _SECONDS_TO_FORWARD
        forwarded = [
            ForwardedPod(pod["metadata"]["name"], *_port_or_problem(forward, deadline))
            for pod, forward in zip(pods, forwards, strict=True)
        ]
        if not any(pod.port for pod in forwarded):
            _raise_if_forbidden(forwarded[0].problem or "", namespace)
        yield forwarded


def _pods_to_ask(namespace: str, release: str, roles: tuple[str, ...]) -> list[Any]:
    if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(release)):
        raise click.ClickException(
            "--release needs a Helm release as NAMESPACE/NAME, such as events/gateway."
        )
    pods = _list_pods(namespace, release)
    if not pods:
        raise click.ClickException(
            f"The namespace {namespace} has no pods of a release named {release}. "
            "`helm list --all-namespaces` shows the releases of kubectl's current context."
        )
    chosen = []
    for role in roles:
        in_phase = {
            phase: [pod for pod in pods if _role(pod) == role and pod["status"]["phase"] == phase]
            for phase in ("Running", "Pending")
        }
        # A pending pod cannot be reached. If no other does its job, the user should hear of that.
        chosen += in_phase["Running"] or in_phase["Pending"][:1]
    if not chosen:
        raise click.ClickException(
            f"The release {namespace}/{release} has no broker pod. The chart's broker.enabled adds one."
        )
    return sorted(chosen, key=lambda pod: (not _is_ready(pod), "deletionTimestamp" in pod["metadata"]))


def _role(pod: Any) -> str | None:
    role: str | None = pod["metadata"]["labels"].get("app.kubernetes.io/component")
    return role


def _is_ready(pod: Any) -> bool:
    conditions = pod["status"].get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def _list_pods(namespace: str, release: str) -> Any:
    """List the release's pods. This kubectl has the terminal, so that a login plugin can prompt."""
    if not shutil.which("kubectl"):
        raise click.ClickException("--release needs kubectl, which is not on the PATH.")
    labels = f"app.kubernetes.io/name=cloudevents-gateway,app.kubernetes.io/instance={release}"
    with _started("get", "pods", f"--namespace={namespace}", f"--selector={labels}", "-o=json") as kubectl:
        if not _wait_showing_prompts(kubectl):
            raise click.ClickException(f"kubectl did not list the pods within {_SECONDS_TO_LIST} s.")
        if kubectl.process.returncode == -signal.SIGINT:
            raise click.Abort
        if kubectl.process.returncode:
            _raise_if_forbidden(kubectl.failure(), namespace)
            raise click.ClickException(f"kubectl cannot use the cluster: {kubectl.failure()}")
        return json.loads(_text_of(kubectl.output))["items"]


def _wait_showing_prompts(kubectl: _Kubectl) -> bool:
    """Return whether kubectl ends in time. Pass on each message after which it waits, as that is a prompt."""
    shown, deadline = 0, time.monotonic() + _SECONDS_TO_LIST
    while time.monotonic() < deadline:
        messages = kubectl.messages()
        try:
            kubectl.process.wait(0.5)
        except subprocess.TimeoutExpired:
            click.echo(messages[shown:], nl=False, err=True)
            shown = len(messages)
        else:
            return True
    return False


@contextmanager
def _forward(namespace: str, pod: str) -> Iterator[_Kubectl]:
    # In a session of its own, it does not get the terminal's Ctrl-C, so a request in flight can finish.
    with _started(
        *("port-forward", f"--namespace={namespace}", "--address=127.0.0.1", f"pod/{pod}", ":admin"),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as kubectl:
        yield kubectl


def _port_or_problem(forward: _Kubectl, deadline: float) -> tuple[int | None, str | None]:
    while forward.process.poll() is None:
        if listening := _FORWARDING.search(_text_of(forward.output)):
            return int(listening[1]), None
        if time.monotonic() > deadline:
            return None, f"kubectl did not forward a port within {_SECONDS_TO_FORWARD} s"
        time.sleep(0.02)
    return None, forward.failure()


def _raise_if_forbidden(failure: str, namespace: str) -> None:
    if missing := _MISSING_RIGHT.search(failure):
        user, verb, resource = missing.groups()
        raise click.ClickException(
            f"{user} may not {verb} {resource} in the namespace {namespace}. "
            "--release needs the rights to get and list pods, and to create pods/portforward."
        )


@contextmanager
def _started(*arguments: str, **options: Any) -> Iterator[_Kubectl]:
    """Run kubectl until the block ends, or this process does."""
    theirs, ours = os.pipe()
    command = ["/bin/sh", "-c", _TIED_TO_PIPE.format(pipe=theirs), "sh", *arguments]
    with (
        os.fdopen(theirs),
        os.fdopen(ours, "w"),
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdout=output, stderr=errors, pass_fds=[theirs], **options) as process,
    ):
        try:
            yield _Kubectl(process, output, errors)
        finally:
            process.kill()


def _text_of(file: IO[bytes]) -> str:
    # kubectl shares the file's position, so reading must not move it.
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")
