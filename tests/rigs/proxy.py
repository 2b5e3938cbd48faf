"""A TCP proxy on loopback, for rigs that stand in front of a real server."""

import socket
import threading
from abc import ABC, abstractmethod
from contextlib import suppress

from tests.rigs.programs import free_port


class Proxy(ABC):
    """It listens at once, so a subclass sets its own fields before it calls `__init__`."""

    def __init__(self) -> None:
        self.port = free_port()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @abstractmethod
    def server_port(self) -> int:
        """Return where a new connection leads."""

    def receive(self, source: socket.socket) -> bytes:
        """Return the next bytes to pass on from either side, or none at the end."""
        return source.recv(65536)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self.server_port()))
                except ConnectionRefusedError:
                    client.close()
                    continue
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with source, suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := self.receive(source):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
