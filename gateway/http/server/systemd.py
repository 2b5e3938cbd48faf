"""Takes listening sockets from systemd, and tells it when the gateway is ready.

systemd keeps its sockets open while the service restarts, so connections wait and none is refused.
"""

import os
import socket
from contextlib import suppress
from dataclasses import replace

from gateway.errors import ConfigError
from gateway.http.server.bind import Bind

_FIRST_DESCRIPTOR = 3


def with_inherited_sockets(public: Bind, internal: Bind) -> tuple[Bind, Bind]:
    """Give each port the sockets that systemd has opened on its number. Raises ConfigError for any other."""
    count = int(os.environ["LISTEN_FDS"]) if os.environ.get("LISTEN_PID") == str(os.getpid()) else 0
    by_port: dict[int, list[socket.socket]] = {public.port: [], internal.port: []}
    for descriptor in range(_FIRST_DESCRIPTOR, _FIRST_DESCRIPTOR + count):
        inherited = socket.socket(fileno=descriptor)
        inherited.set_inheritable(False)
        address = inherited.getsockname()
        is_listening = inherited.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        if not (is_listening and isinstance(address, tuple) and address[1] in by_port):
            raise ConfigError(
                f"systemd passed a socket at {address!r}, but --port is {public.port} and --internal-port is "
                f"{internal.port}. Each ListenStream must name one of those TCP ports, with Accept=no."
            )
        by_port[address[1]].append(inherited)
    return (
        replace(public, inherited=tuple(by_port[public.port])),
        replace(internal, inherited=tuple(by_port[internal.port])),
    )


def say_ready() -> None:
    """End the wait of `systemctl start` for a service of Type=notify."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier, suppress(OSError):
            # A leading @ stands for the NUL that begins an abstract address.
            notifier.sendto(b"READY=1", f"\0{address[1:]}" if address[0] == "@" else address)
