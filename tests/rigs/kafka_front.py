"""A stand-in in front of librdkafka's mock, for what only a real cluster or a hosted service does.

It names a controller and several servers, creates topics, tells their settings, can close the connection on a
large request, and can serve the partitions from another mock. It offers only versions of the protocol whose
fields have fixed sizes.
"""

import io
import socket
import socketserver
import struct
import threading
from contextlib import ExitStack, suppress
from typing import NamedTuple

from tests.rigs.stores import MockKafka

_PRODUCE, _FETCH, _LIST_OFFSETS, _METADATA = range(4)
_API_VERSIONS, _CREATE_TOPICS, _INIT_PRODUCER_ID, _DESCRIBE_CONFIGS = 18, 19, 22, 32
_OF_A_LEADER = (_PRODUCE, _FETCH, _LIST_OFFSETS, _INIT_PRODUCER_ID)
_VERSIONS = {_FETCH: (0, 11), _METADATA: (4, 4), _CREATE_TOPICS: (4, 4), _DESCRIBE_CONFIGS: (1, 1)}
_TOPIC_RESOURCE = 2
_POLICY_VIOLATION = 44


class Created(NamedTuple):
    replicas: int
    settings: dict[str, str]


class _Fields(io.BytesIO):
    def number(self, form: str = "i") -> int:
        return struct.unpack(f">{form}", self.read(struct.calcsize(form)))[0]

    def text(self) -> str:
        return self.read(max(self.number("h"), 0)).decode()


class KafkaFront(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, mock: MockKafka) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.servers = f"127.0.0.1:{self.server_address[1]}"
        self.server_count = 1
        self.largest_request = 2**31
        self.cut_off = 0
        """How many requests were over `largest_request`."""
        self.cluster_settings: dict[str, str] = {}
        self.refused_settings: set[str] = set()
        self.topics: dict[str, Created] = {}
        self.leader = self._mock = mock
        """The mock that has the records. The first one goes on serving the groups."""
        mock.advertise("127.0.0.1", self.server_address[1])
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _address) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with ExitStack() as stack, suppress(OSError):
            connections = {}

            def ask(mock: MockKafka, request: bytes) -> bytes:
                if mock not in connections:
                    port = int(mock.servers.rpartition(":")[2])
                    connections[mock] = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                _send(connections[mock], request)
                return _receive(connections[mock])

            while len(request := _receive(client)) <= self.largest_request:
                _send(client, self._respond(request, ask))
            self.cut_off += 1

    def _respond(self, request: bytes, ask) -> bytes:
        fields = _Fields(request)
        kind, version, correlation = fields.number("h"), fields.number("h"), fields.read(4)
        fields.text()
        if kind in (_CREATE_TOPICS, _DESCRIBE_CONFIGS):
            # The client asks for one at a time.
            assert fields.number() == 1
            result = self._create(fields) if kind == _CREATE_TOPICS else self._describe(fields)
            return correlation + struct.pack(">ii", 0, 1) + result
        response = ask(self.leader if kind in _OF_A_LEADER else self._mock, request)
        if kind == _API_VERSIONS and version == 0:
            offered = {key: (low, high) for key, low, high in struct.iter_unpack(">hhh", response[10:])}
            versions = [struct.pack(">hhh", key, *each) for key, each in (offered | _VERSIONS).items()]
            return response[:6] + _array(versions)
        return self._with_our_servers(response) if kind == _METADATA else response

    def _with_our_servers(self, metadata: bytes) -> bytes:
        fields = _Fields(metadata)
        head = fields.read(8)
        for _ in range(fields.number()):
            fields.number(), fields.text(), fields.number(), fields.text()
        cluster_id, _controller = fields.text(), fields.number()
        address = _text("127.0.0.1") + struct.pack(">i", self.server_address[1]) + _text("")
        servers = [struct.pack(">i", number + 1) + address for number in range(self.server_count)]
        return head + _array(servers) + _text(cluster_id) + struct.pack(">i", 1) + fields.read()

    def _create(self, fields: _Fields) -> bytes:
        name, partitions, replicas = fields.text(), fields.number(), fields.number("h")
        assert fields.number() == 0
        settings = {fields.text(): fields.text() for _ in range(fields.number())}
        if self.refused_settings & settings.keys():
            return _text(name) + struct.pack(">h", _POLICY_VIOLATION) + _text("not allowed")
        self.topics[name] = Created(replicas, settings)
        self._mock.create_topic(name, max(partitions, 1))
        return _text(name) + struct.pack(">h", 0) + _text("")

    def _describe(self, fields: _Fields) -> bytes:
        kind, name = fields.number("b"), fields.text()
        settings = self.topics[name].settings if kind == _TOPIC_RESOURCE else self.cluster_settings
        entries = [
            _text(key) + _text(value) + struct.pack(">?b?i", False, 1, False, 0)
            for key, value in settings.items()
        ]
        return struct.pack(">h", 0) + _text("") + struct.pack(">b", kind) + _text(name) + _array(entries)


def _text(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def _array(items: list[bytes]) -> bytes:
    return struct.pack(">i", len(items)) + b"".join(items)


def _send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(struct.pack(">i", len(message)) + message)


def _receive(connection: socket.socket) -> bytes:
    return _read(connection, int.from_bytes(_read(connection, 4)))


def _read(connection: socket.socket, size: int) -> bytes:
    if len(data := connection.recv(size, socket.MSG_WAITALL)) < size:
        raise ConnectionResetError
    return data
