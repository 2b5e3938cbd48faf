"""A real Redis behind a proxy that changes what INFO says, as managed services do."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from tests.rigs.programs import free_port

SERVERLESS_INFO = (
    b"# Server\r\nredis_version:7.1\r\nredis_mode:cluster\r\narch_bits:64\r\nrun_id:0\r\n\r\n"
    b"# Replication\r\nrole:master\r\nconnected_slaves:1\r\n"
    b"slave0:ip=127.0.0.1,port=0,state=online,offset=0,lag=0\r\n\r\n# Cluster\r\ncluster_enabled:1\r\n"
)
"""All that ElastiCache Serverless tells, but for its replica's address."""

_INFO_REPLY = re.compile(rb"\$(\d+)\r\n(?=# Server)")


class RedisStandIn:
    """`info` gets the text of each reply to INFO, and returns what the client sees."""

    def __init__(self, redis_port: int, info: Callable[[bytes], bytes]) -> None:
        self.port = free_port()
        self._redis_port = redis_port
        self._info = info
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._redis_port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with source, suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if reply := _INFO_REPLY.match(data):
                    if missing := reply.end() + int(reply[1]) + 2 - len(data):
                        data += source.recv(missing, socket.MSG_WAITALL)
                    text = self._info(data[reply.end() : -2])
                    data = b"$%d\r\n%s\r\n" % (len(text), text)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
