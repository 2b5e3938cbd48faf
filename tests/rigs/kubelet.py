"""Stands in for the one job of a kubelet that `kubectl port-forward` needs, behind a real API server.

The API server upgrades a request to SPDY. kubectl then opens two streams for each connection: one for errors,
and one for data. This reads no stream's headers, so it takes them in that order, and ignores the port.
"""

import select
import socket
import ssl
import struct
import threading
import zlib
from contextlib import ExitStack, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import trustme

from tests.rigs.programs import free_port

_SYN_STREAM, _SYN_REPLY, _FIN = 0x8003_0001, 0x8003_0002, 1
_UPGRADE = (
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
    b"X-Stream-Protocol-Version: portforward.k8s.io\r\n\r\n"
)


class Kubelet(ThreadingTCPServer):
    """Leads the connections for each pod in `pod_ports` to that port on loopback."""

    daemon_threads = allow_reuse_address = True

    def __init__(self) -> None:
        self.port = free_port()
        self.pod_ports: dict[str, int] = {}
        super().__init__(("127.0.0.1", self.port), _PortForward)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _PortForward(BaseRequestHandler):
    server: Kubelet

    def handle(self) -> None:
        with suppress(OSError), ExitStack() as self._stack:
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                head += self._read(1)
            self._pod = head.split()[1].decode().rpartition("/")[2]
            self.request.sendall(_UPGRADE)
            self._headers = zlib.compressobj()
            self._connections: dict[int, socket.socket] = {}
            while True:
                self._relay()

    def _relay(self) -> None:
        sockets = [self.request, *self._connections.values()]
        readable = [self.request] if self.request.pending() else select.select(sockets, [], [])[0]
        for stream, connection in list(self._connections.items()):
            if connection in readable:
                if data := connection.recv(65536):
                    self._send(stream, data)
                else:
                    del self._connections[stream]
                    self._send(stream, b"", _FIN)
                    self._send(stream - 2, b"", _FIN)
        if self.request in readable:
            self._take_frame()

    def _take_frame(self) -> None:
        kind_or_stream, flags_and_length = struct.unpack("!II", self._read(8))
        body = self._read(flags_and_length & 0xFF_FFFF)
        if kind_or_stream == _SYN_STREAM:
            no_headers = self._headers.compress(bytes(4)) + self._headers.flush(zlib.Z_SYNC_FLUSH)
            self._send(_SYN_REPLY, body[:4] + no_headers)
            # A client's streams are 1, 3, 5 and so on.
            if (stream := int.from_bytes(body[:4])) % 4 == 3:
                address = ("127.0.0.1", self.server.pod_ports[self._pod])
                self._connections[stream] = self._stack.enter_context(socket.create_connection(address))
        elif connection := self._connections.get(kind_or_stream):
            connection.sendall(body)
            if flags_and_length >> 24 & _FIN:
                connection.shutdown(socket.SHUT_WR)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.request.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return data

    def _send(self, kind_or_stream: int, body: bytes, flags: int = 0) -> None:
        self.request.sendall(struct.pack("!II", kind_or_stream, flags << 24 | len(body)) + body)
