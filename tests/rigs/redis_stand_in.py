"""A real Redis behind a proxy that changes what INFO says, as managed services do."""

import re
import socket
from collections.abc import Callable

from tests.rigs.proxy import Proxy

SERVERLESS_INFO = (
    b"# Server\r\nredis_version:7.1\r\nredis_mode:cluster\r\narch_bits:64\r\nrun_id:0\r\n\r\n"
    b"# Replication\r\nrole:master\r\nconnected_slaves:1\r\n"
    b"slave0:ip=127.0.0.1,port=0,state=online,offset=0,lag=0\r\n\r\n# Cluster\r\ncluster_enabled:1\r\n"
)
"""All that ElastiCache Serverless tells, but for its replica's address."""

_INFO_REPLY = re.compile(rb"\$(\d+)\r\n(?=# Server)")


class RedisStandIn(Proxy):
    """`info` gets the text of each reply to INFO, and returns what the client sees."""

    def __init__(self, redis_port: int, info: Callable[[bytes], bytes]) -> None:
        self._redis_port = redis_port
        self._info = info
        super().__init__()

    def server_port(self) -> int:
        return self._redis_port

    def receive(self, source: socket.socket) -> bytes:
        data = super().receive(source)
        if reply := _INFO_REPLY.match(data):
            if missing := reply.end() + int(reply[1]) + 2 - len(data):
                data += source.recv(missing, socket.MSG_WAITALL)
            text = self._info(data[reply.end() : -2])
            data = b"$%d\r\n%s\r\n" % (len(text), text)
        return data
