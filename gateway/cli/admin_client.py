"""Asks running instances for `gateway events` and `gateway parked`, one bounded step at a time."""

import http.client
import json
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlencode

import click
from click.core import ParameterSource

from gateway.errors import on_one_line

# The replay of a parked event may wait ten minutes for its turn, and then for its subscriber.
_TIMEOUT_SECONDS = 900
_SECONDS_TO_ANSWER_AT_ALL = 20
_FIRST_PROGRESS_SECONDS = 2
_PROGRESS_SECONDS = 5
_MAY_HAVE_GONE_ON = "More events may have been handled than are counted."
_INTERRUPTED = 128 + signal.SIGINT


class AdminError(Exception):
    """A request failed. The text is for the operator."""


class AdminPort(NamedTuple):
    port: int
    """On 127.0.0.1."""
    pod: str | None = None
    """The pod to which it is forwarded."""

    @property
    def name(self) -> str:
        return self.pod or f"http://127.0.0.1:{self.port}"

    def ask(
        self, method: str, path: str, query: Mapping[str, object], timeout: float = _SECONDS_TO_ANSWER_AT_ALL
    ) -> Any:
        """Return the JSON of the response. Raises AdminError."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout)) as connection:
            try:
                connection.request(method, f"{path}?{urlencode(query, errors='replace')}")
                response = connection.getresponse()
                body = response.read()
            except ConnectionRefusedError:
                raise AdminError(
                    f"No instance answers at {self.name}. Give the --admin-port of `gateway serve`, "
                    "or --release for one in a cluster."
                    if self.pod is None
                    else f"The port-forward to {self.name} has ended, as it does when the pod stops."
                ) from None
            except (OSError, http.client.HTTPException) as error:
                more = "" if method == "GET" else f" {_MAY_HAVE_GONE_ON}"
                raise AdminError(f"The response from {self.name} broke off: {error}.{more}") from None
        if response.status == 413:
            raise AdminError("The id or another value is too long to search for.")
        if response.status in (400, 403, 503):
            raise AdminError(body[:500].decode(errors="replace").strip())
        if response.status != 200 or response.headers.get_content_type() != "application/json":
            raise AdminError(
                f"{self.name} answered {response.status}. It is no admin port of this version of the gateway."
            )
        return json.loads(body)


class KnownBroker(NamedTuple):
    """A broker or a former store, and the instances that have it. On a shared store, any will do."""

    ports: list[AdminPort]
    is_former: bool
    triggers: list[str]
    removed: list[str]
    """The removed triggers that still have events."""


class Instances:
    """The instances that one command asks. It gathers their problems, so that one hides no other's events."""

    def __init__(self) -> None:
        self.ports: list[AdminPort] = []
        self.brokers: dict[str, KnownBroker] = {}
        self.problems: list[str] = []
        self.if_nothing_is_found: list[str] = []
        """What explains that, such as where each history begins."""
        self.is_interrupted = False
        self._progress_at = 0.0

    def add(self, port: AdminPort) -> None:
        try:
            brokers = port.ask("GET", "/names", {})
        except AdminError as error:
            self.problems.append(str(error))
            return
        self.ports.append(port)
        # Forwarding a port takes seconds, which are no part of the work.
        self._progress_at = time.monotonic() + _FIRST_PROGRESS_SECONDS
        for label, names in brokers.items():
            self.brokers.setdefault(label, KnownBroker([], **names)).ports.append(port)

    def steps(
        self, broker: str, method: str, path: str, query: Mapping[str, object], port: AdminPort | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yield each step's result, until the last one, a problem, or Ctrl-C."""
        port, query = port or self.brokers[broker].ports[0], {**query, "broker": broker}
        while not self.is_interrupted:
            try:
                step = port.ask(method, path, query, _TIMEOUT_SECONDS)
            except AdminError as error:
                self.problems.append(f"For {broker}: {error}")
                return
            except KeyboardInterrupt:
                self.problems += [] if method == "GET" else [_MAY_HAVE_GONE_ON]
                return
            yield step
            if step["next"] is None:
                return
            query = {**query, "after": step["next"]}

    def show_progress(self, text: str) -> None:
        """Print this, if the command has been silent for a while."""
        if time.monotonic() >= self._progress_at:
            self._progress_at = time.monotonic() + _PROGRESS_SECONDS
            say(text)

    def found_nothing(self, problem: str) -> None:
        """Fail with this, unless the search did not come to its end."""
        if not (self.is_interrupted or self.problems):
            self.problems += [*self.if_nothing_is_found, problem]

    def say_problems(self) -> None:
        for problem in dict.fromkeys(self.problems):
            say(problem)

    def stop_after_this_step(self, *_: object) -> None:
        """Handle Ctrl-C. The step in flight ends first, so that the counts are exact."""
        self.is_interrupted = True
        # The signal may have interrupted a write to sys.stderr.
        os.write(2, b"\nStopping. Press Ctrl-C again to quit at once.\n")
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def connected(flags: Mapping[str, Any], *, with_edge: bool = False) -> Iterator[Instances]:
    """Reach the instance on this machine, or a release's pods. Exit afterwards, unless all went well."""
    instances, admin_port, release = Instances(), flags["admin_port"], _release_in(flags)
    with ExitStack() as stack:
        if release:
            # It is imported only where it is used, since these commands should start quickly.
            from gateway.cli.release import forwarded_pods

            for pod in stack.enter_context(forwarded_pods(*release, with_edge=with_edge)):
                if pod.port:
                    instances.add(AdminPort(pod.port, pod.name))
                else:
                    instances.problems.append(f"The pod {pod.name} cannot be reached: {pod.problem}")
        else:
            instances.add(AdminPort(admin_port))
        stack.callback(instances.say_problems)
        if release and instances.ports and not instances.brokers and not with_edge:
            # A new pod knows no broker while it waits for its Plan or its volume.
            raise click.ClickException("No pod of the release runs a broker yet.")
        if not instances.ports:
            sys.exit(1)
        stack.callback(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, instances.stop_after_this_step)
        )
        yield instances
    if instances.is_interrupted or instances.problems:
        sys.exit(_INTERRUPTED if instances.is_interrupted else 1)


def _release_in(flags: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return the release to ask, if any. A variable must not lead to a cluster when a flag names a port."""
    source_of = click.get_current_context().get_parameter_source
    typed = {name for name in ("admin_port", "release") if source_of(name) is ParameterSource.COMMANDLINE}
    if len(typed) > 1:
        raise click.UsageError("Give either --admin-port or --release.")
    return None if "admin_port" in typed else flags["release"]


def say(text: str) -> None:
    """Tell the operator something beside the output."""
    click.echo(on_one_line(text), err=True)


def print_row(*cells: object) -> None:
    click.echo(on_one_line("  ".join(str(cell or "-") for cell in cells)))


def time_text(moment: float, timespec: str = "seconds") -> str:
    """Write a Unix time as `--since` takes it."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
